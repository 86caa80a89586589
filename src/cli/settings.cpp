#include "cli/settings.h"

#include "cli/machine_file.h"
#include "cli/model_argument.h"
#include "platform/process.h"

namespace moraine::cli {
namespace {

std::optional<std::vector<int>> parse_gpus(const std::string& text) {
  if (text == "auto") return std::nullopt;
  std::vector<int> gpus;
  if (text == "none") return gpus;
  if (text.find_first_not_of("0123456789, ") != std::string::npos || text.empty()) {
    fail<UsageError>("\"{}\" is not auto, none or a list of GPU numbers such as 0,1.", text);
  }
  for (const std::string& item : split_list(text)) read_value(item, gpus.emplace_back());
  return gpus;
}

template <class T, class Parse>
std::vector<T> parse_each(const std::string& text, Parse parse) {
  std::vector<T> values;
  for (const std::string& item : split_list(text)) values.push_back(parse(item));
  return values;
}

}  // namespace

int parse_count(const std::string& text, int least, int most) {
  int count = 0;
  read_value(text, count);
  if (count < least || count > most) fail<UsageError>("{} is not from {} to {}.", count, least, most);
  return count;
}

void add_model_options(Command& command, engine::Settings& settings) {
  using compute::Handoff;
  using compute::Kernels;
  using compute::KvType;
  using platform::DiskMethod;
  const auto add = [&](const char* names, const char* value, const char* help, Option::Parser parse) -> Option& {
    return command.custom(names, std::move(parse), help).value_name(value);
  };
  placement::Settings& placement = settings.placement;

  if (const auto folder = platform::cache_folder()) placement.probes.folder = *folder / "moraine";

  add("--gpus", "LIST", "The GPUs that the plan may use, by number; or none, or auto for all", [&placement](Text text) {
    placement.gpus = parse_gpus(text);
  }).shown_default("auto");
  add("--vram", "SIZE[,SIZE...]", "A cap on all that the process holds on each GPU, such as 12GiB",
      [&placement](Text text) { placement.vram = parse_each<uint64_t>(text, parse_space); });
  add("--split", "N[,N...]",
      "Each GPU's number of layers, instead of the plan's; the CPU takes the rest. Under mpirun, each rank's",
      [&placement](Text text) {
        placement.split = parse_each<int>(text, [](Text item) { return parse_count(item, 0, kMaxTokens); });
      });
  add("--link-rate", "RATE[,RATE...]",
      "Emulate a slower PCIe link to each GPU, such as 0,1.5GB/s; 0 leaves one as it is",
      [&placement](Text text) { placement.link_rates = parse_each<uint64_t>(text, parse_rate); });
  add("--ram", "SIZE", "A cap on all that the process holds in RAM",
      [&placement](Text text) { placement.ram = parse_space(text); });
  add("-c,--ctx", "N",
      "The longest sequence in tokens, or 0 for the model's most; by default 65536 or more, if that fits",
      [&settings](Text text) { settings.context = parse_count(text, 0, kMaxTokens); });
  command
      .choice("--kv", settings.kv_type, {{"f16", KvType::F16}, {"q8", KvType::Q8}, {"f32", KvType::F32}},
              "The type of the KV cache")
      .value_name("TYPE");
  add("--prefill-chunk", "N", "The most prompt tokens that are prefilled at once, rounded up to a multiple of 64",
      [&settings](Text text) { settings.prompt_chunk = parse_count(text, 1, kMaxTokens); });
  add_draft_option(command, settings.draft);
  add("--draft-depth", "N", "Draft so many tokens in every round, instead of as many as are measured to pay",
      [&settings](Text text) {
        settings.draft.depth.reset();
        if (text != "auto") settings.draft.depth = parse_count(text, 1, engine::drafting::kMaxDepth);
      })
      .shown_default("auto");
  add("--isa", "NAME",
      "The CPU's instructions: scalar, avx2, avx-vnni, avx512, avx512-vbmi or amx; by default its best",
      [&placement](Text text) { placement.cpu.isa = compute::parse_isa(text); });
  command
      .choice("--handoff", placement.gpu.handoff,
              {{"auto", Handoff::kAuto}, {"spin", Handoff::kSpin}, {"sync", Handoff::kSync}},
              "How the GPU waits for the CPU within a decode step")
      .value_name("MODE");
  command
      .choice("--kernels", placement.gpu.kernels, {{"auto", Kernels::kAuto}, {"portable", Kernels::kPortable}},
              "Whether the GPU may use its matrix instructions")
      .value_name("KIND");
  command
      .choice("--disk-io", placement.disk,
              {{"uring", DiskMethod::kRing}, {"threads", DiskMethod::kThreads}, {"buffered", DiskMethod::kBuffered}},
              "How experts are read while the model runs; each falls back on the next")
      .value_name("METHOD");
  command
      .choice("--expert-history", placement.keeps_history, {{"on", true}, {"off", false}},
              "Whether the caches start with the experts that earlier runs used")
      .value_name("on|off");
}

void add_threads_option(Command& command, engine::Settings& settings) {
  const auto parse = [&settings](const std::string& text) {
    settings.placement.cpu.threads = parse_count(text, 0, kMaxThreads);
  };
  command.custom("-t,--threads", parse, "CPU threads; by default one for each physical core").value_name("N");
}

void add_planning_options(Command& command, std::optional<std::filesystem::path>& machine, engine::Settings& settings) {
  command.option("--machine", machine, "Plan for the machine that this TOML file describes").value_name("FILE");
  command.flag("--measure", settings.placement.probes.afresh, "Measure again instead of using remembered rates");
  add_model_options(command, settings);
  add_threads_option(command, settings);
}

}  // namespace moraine::cli
