#include "cli/machine_file.h"

#include <functional>
#include <map>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "cli/cards.h"
#include "cli/settings.h"
#include "document/suggestion.h"
#include "document/toml.h"

namespace moraine::cli {
namespace {

constexpr int kMachineFileVersion = 1;
constexpr size_t kMaxGpus = 16;
constexpr size_t kMaxFurtherPcs = 15;
/// What a driver's context takes of a card.
constexpr uint64_t kContextBytes = 400 * kMiB;

using Read = std::function<void(const toml::node&)>;

/// An error that already names its line.
struct Placed : Error {
  using Error::Error;
};

void read_table(const toml::node& node, const std::map<std::string, Read>& keys) {
  if (!node.is_table()) fail("It must be a table.");
  for (const auto& [key, value] : *node.as_table()) {
    const auto found = keys.find(document::plain_name(key.str()));
    if (found == keys.end()) {
      std::vector<std::string> known;
      known.reserve(keys.size());
      for (const auto& entry : keys) known.push_back(entry.first);
      fail<Placed>("{}: {}", document::place_of(key.source()), document::unknown_name("key", key.str(), known));
    }
    try {
      found->second(value);
    } catch (const Placed&) {
      throw;
    } catch (const Error& error) {
      fail<Placed>("{}: {}: {}", document::place_of(key.source()), key.str(), error.what());
    }
  }
}

template <class T>
T value_of(const toml::node& node, std::string_view kind) {
  const std::optional<T> value = node.value<T>();
  if (!value) fail("It must be {}.", kind);
  return *value;
}

double positive(const toml::node& node) {
  const auto value = value_of<double>(node, "a number");
  if (!(value >= 1e-6 && value <= 1e6)) fail("It must be above 0, and at most a million.");
  return value;
}

Read size_into(uint64_t& size) {
  return
      [&size](const toml::node& node) { size = parse_space(value_of<std::string>(node, R"(a size such as "32GiB")")); };
}

Read rate_into(double& rate) {
  return [&rate](const toml::node& node) {
    rate = static_cast<double>(parse_rate(value_of<std::string>(node, R"(a rate such as "5.3GB/s")")));
    if (rate == 0) fail("It must be above 0.");
  };
}

/// The keys that a CPU and a GPU share. An operation is half of a product, as makers count them.
std::map<std::string, Read> processor_keys(std::string& name, plan::Speed& speed) {
  return {{"name", [&name](const toml::node& node) { name = printable(value_of<std::string>(node, "text")); }},
          {"memory-rate", rate_into(speed.bytes)},
          {"tops", [&speed](const toml::node& node) { speed.products = positive(node) * 1e12 / 2; }}};
}

/// Of `DDR5-6000` and the like, in two channels of 8 bytes. A CPU's kernels reach some two thirds of the nominal rate.
double rate_of_memory(const std::string& name) {
  const size_t dash = name.find_first_of("- ");
  if (!lower_case(name).starts_with("ddr") || dash == std::string::npos) fail(R"(It must be like "DDR5-6000".)");
  return parse_count(name.substr(dash + 1), 800, 20000) * 1e6 * 2 * 8 * 2 / 3;
}

void read_cpu(const toml::node& table, plan::CpuProfile& cpu) {
  auto keys = processor_keys(cpu.name, cpu.speed);
  keys["threads"] = [&](const toml::node& node) { cpu.threads = std::max(1, static_cast<int>(positive(node))); };
  keys["memory"] = [&](const toml::node& node) {
    cpu.speed.bytes = rate_of_memory(value_of<std::string>(node, "text"));
  };
  read_table(table, keys);
}

/// Null if `table` has no such key, in any spelling.
const toml::node* find_key(const toml::node& table, std::string_view name) {
  if (!table.is_table()) return nullptr;
  for (const auto& [key, value] : *table.as_table()) {
    if (document::plain_name(key.str()) == name) return &value;
  }
  return nullptr;
}

plan::GpuProfile read_gpu(const toml::node& table) {
  const toml::node* name = find_key(table, "name");
  const std::optional<plan::GpuProfile> card = known_card(name != nullptr ? name->value_or("") : "");
  plan::GpuProfile gpu = card.value_or(plan::GpuProfile{});
  auto keys = processor_keys(gpu.name, gpu.speed);
  keys["vram"] = size_into(gpu.free_bytes);
  keys["link"] = rate_into(gpu.link_rate);
  keys["integrated"] = [&](const toml::node& node) { gpu.is_unified = value_of<bool>(node, "true or false"); };
  keys["supported"] = [&](const toml::node& node) {
    if (!value_of<bool>(node, "true or false")) gpu.unusable = "There are no kernels for it.";
  };
  read_table(table, keys);
  if (gpu.free_bytes == 0 && gpu.unusable.empty()) {
    fail<Placed>(
        R"({}: A GPU needs its memory, such as vram = "24GiB", since "{:.80}" is no card that Moraine knows.{})",
        document::place_of(table.source()), gpu.name, card_hint(gpu.name));
  }
  if (!card && gpu.unusable.empty() && find_key(table, "memory-rate") == nullptr)
    log::info("\"{}\" is no card that Moraine knows, so its rates are assumed.{}", gpu.name, card_hint(gpu.name));
  gpu.overhead_bytes = std::min(gpu.free_bytes, kContextBytes);
  gpu.free_bytes -= gpu.overhead_bytes;
  return gpu;
}

/// The keys that the file's top level and a further PC share.
std::map<std::string, Read> pc_keys(plan::Pc& pc) {
  const auto read_gpus = [&pc](const toml::node& list) {
    if (!list.is_array()) fail("Begin each GPU with [[gpu]].");
    if (list.as_array()->size() > kMaxGpus) fail("There may be at most {}.", kMaxGpus);
    for (const toml::node& table : *list.as_array()) pc.machine.gpus.push_back(read_gpu(table));
  };
  return {{"name", [&pc](const toml::node& node) { pc.name = printable(value_of<std::string>(node, "text")); }},
          {"ram", size_into(pc.machine.available_ram)},
          {"disk", rate_into(pc.machine.disk_rate)},
          {"cpu", [&pc](const toml::node& table) { read_cpu(table, pc.machine.cpu); }},
          {"gpu", read_gpus}};
}

plan::Pc read_further_pc(const toml::node& table, size_t rank) {
  plan::Pc pc = {fmt::format("PC {}", rank)};
  auto keys = pc_keys(pc);
  keys["network"] = rate_into(pc.network.rate);
  keys["latency-ms"] = [&](const toml::node& node) { pc.network.latency = positive(node) / 1e3; };
  read_table(table, keys);
  if (pc.machine.available_ram == 0)
    fail<Placed>(R"({}: A PC needs its available RAM, such as ram = "62GiB".)", document::place_of(table.source()));
  return pc;
}

}  // namespace

uint64_t parse_rate(std::string_view text) {
  text = trim(text);
  if (text.ends_with("/s") || text.ends_with("/S")) text.remove_suffix(2);
  if (lacks_unit(text)) fail<UsageError>("{0} has no unit. Did you mean {0}GB/s?", text);
  return parse_size(text);
}

std::vector<plan::Pc> read_machine_file(const std::filesystem::path& path) {
  const toml::table file = document::read_toml(path);
  if (const auto version = file["version"].value_or<int64_t>(kMachineFileVersion); version != kMachineFileVersion)
    fail("{} has the format version {}, and this Moraine reads {}.", path.string(), version, kMachineFileVersion);

  plan::Pc first = {"PC 0"};
  std::vector<plan::Pc> pcs;
  auto keys = pc_keys(first);
  keys["version"] = [](const toml::node& node) { value_of<int64_t>(node, "a whole number"); };
  keys["pc"] = [&](const toml::node& list) {
    if (!list.is_array()) fail("Begin each further PC with [[pc]].");
    if (list.as_array()->size() > kMaxFurtherPcs) fail("There may be at most {}.", kMaxFurtherPcs);
    for (const toml::node& table : *list.as_array()) pcs.push_back(read_further_pc(table, pcs.size() + 1));
  };
  read_table(file, keys);
  if (first.machine.available_ram == 0)
    fail(R"({} must give the available RAM, such as ram = "62GiB".)", path.string());
  pcs.insert(pcs.begin(), first);
  return pcs;
}

}  // namespace moraine::cli
