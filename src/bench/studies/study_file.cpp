#include <algorithm>
#include <limits>

#include "base/ascii.h"
#include "base/error.h"
#include "bench/studies/study.h"
#include "bench/studies/workloads.h"
#include "document/suggestion.h"
#include "document/toml.h"

namespace moraine::bench {
namespace {

using Node = const toml::node&;
using Readers = std::map<std::string, std::function<void(Node)>>;

constexpr int kVersion = 1;
constexpr int kMaxTokens = 1 << 20;
constexpr int kMaxStreams = 256;
constexpr int kMaxTurns = 100;
constexpr int kMaxPort = 65535;

/// A fault whose message has its file and line.
class PlacedError : public Error {
 public:
  using Error::Error;
};

void at(Node node, const std::string& subject, const std::function<void()>& action) {
  try {
    action();
  } catch (const PlacedError&) {
    throw;
  } catch (const Error& error) {
    fail<PlacedError>("{}: {}{}", document::place_of(node.source()), subject, error.what());
  }
}

const toml::table& table_in(Node node) {
  if (!node.is_table()) fail("This must be a table.");
  return *node.as_table();
}

/// Takes keys in either letter case, and with `-` or `_`.
void read_keys(Node table, const Readers& readers) {
  Words known, seen;
  for (const auto& reader : readers) known.push_back(reader.first);
  for (const auto& entry : table_in(table)) {
    const std::string key(entry.first.str());
    const auto match = std::ranges::find(known, document::plain_name(key), document::plain_name);
    at(entry.second, match == known.end() ? "" : key + ": ", [&] {
      if (match == known.end()) fail("{}", document::unknown_name("key", key, known));
      if (std::ranges::count(seen, *match) > 0) fail("It is given twice.");
      seen.push_back(*match);
      std::invoke(readers.at(*match), entry.second);
    });
  }
}

/// A list's items, or a lone value.
void for_each(Node node, const std::function<void(Node)>& take) {
  if (!node.is_array()) return take(node);
  if (node.as_array()->empty()) fail("The list is empty.");
  for (Node item : *node.as_array()) take(item);
}

std::string text_in(Node node) {
  if (!node.is_string()) fail("This must be text in quotes.");
  if (node.as_string()->get().find('\0') != std::string::npos) fail("Text cannot hold a NUL.");
  return node.as_string()->get();
}

bool truth_in(Node node) {
  if (!node.is_boolean()) fail("This must be true or false.");
  return node.as_boolean()->get();
}

template <class Number>
Number number_in(Node node, Number least, Number most) {
  const std::optional<int64_t> number = node.is_number() ? node.value<int64_t>() : std::nullopt;
  if (!number || *number < least || *number > most) fail("This must be a whole number from {} to {}.", least, most);
  return static_cast<Number>(*number);
}

Words values_in(Node node) {
  Words values;
  for_each(node, [&](Node item) {
    if (item.is_integer()) return values.push_back(std::to_string(item.as_integer()->get()));
    values.push_back(item.is_floating_point() ? fmt::format("{}", item.as_floating_point()->get()) : text_in(item));
  });
  return values;
}

Words words_in(Node node) { return node.is_array() ? values_in(node) : split_words(text_in(node)); }

std::vector<Workload> workloads_in(Node node) {
  if (!node.is_table()) return built_in_workloads(text_in(node));
  Workload workload;
  const auto count = [](int& field, int most) { return [&field, most](Node n) { field = number_in(n, 1, most); }; };
  const auto add_turn = [&](Node n) { workload.turn_prompts.push_back(number_in(n, 1, kMaxTokens)); };
  read_keys(node, {{"name", [&](Node n) { workload.name = text_in(n); }},
                   {"prompt", count(workload.prompt, kMaxTokens)},
                   {"output", count(workload.output, kMaxTokens)},
                   {"streams", count(workload.streams, kMaxStreams)},
                   {"turns", count(workload.turns, kMaxTurns)},
                   {"turn_prompt", count(workload.turn_prompt, kMaxTokens)},
                   {"turn_prompts", [&](Node n) { for_each(n, add_turn); }},
                   {"repetitions", count(workload.repetitions, kMaxRepetitions)}});
  at(node, "", [&] {
    if (workload.name.empty() || workload.prompt == 0 || workload.output == 0) {
      fail("A workload needs a name, a prompt and an output.");
    }
    if (const auto listed = static_cast<int>(workload.turn_prompts.size()); listed > 0) {
      if (workload.turns != 1 || workload.turn_prompt != 0)
        fail("turn_prompts takes the place of turns and turn_prompt.");
      if (listed >= kMaxTurns) fail("A workload can have at most {} turns.", kMaxTurns);
      workload.turns = 1 + listed;
    }
    if (workload.length_of(workload.turns) > kMaxTokens) {
      fail("A workload's conversation can have at most {} tokens.", kMaxTokens);
    }
  });
  return {workload};
}

std::map<std::string, Words> drafting_in(Node node) {
  std::map<std::string, Words> flags;
  if (node.is_boolean()) {
    if (truth_in(node)) flags = {{"on", {"--draft", "auto"}}, {"off", {"--draft", "off"}}};
    return flags;
  }
  flags.insert({{"on", Words()}, {"off", Words()}});
  read_keys(node,
            {{"on", [&](Node n) { flags["on"] = words_in(n); }}, {"off", [&](Node n) { flags["off"] = words_in(n); }}});
  return flags;
}

Arm arm_in(Node node) {
  Arm arm;
  read_keys(node, {{"name", [&](Node n) { arm.name = text_in(n); }},
                   {"command", [&](Node n) { arm.command = words_in(n); }},
                   {"url", [&](Node n) { arm.url = trim(text_in(n)); }},
                   {"port", [&](Node n) { arm.port = number_in(n, 1, kMaxPort); }},
                   {"api_key_env", [&](Node n) { arm.key_variable = text_in(n); }},
                   {"model_name", [&](Node n) { arm.model_name = text_in(n); }},
                   {"drafting", [&](Node n) { arm.drafting = drafting_in(n); }}});
  at(node, "", [&] {
    if (arm.name.empty() || arm.command.empty() == arm.url.empty())
      fail("An arm needs a name, and a command or a url.");
    if (!arm.url.empty() && (arm.port || !arm.drafting.empty())) fail("Only a command can have a port or drafting.");
  });
  return arm;
}

Study::Prompts prompts_in(Node node) {
  const std::string kind = lower_case(text_in(node));
  if (kind != "auto" && kind != "text" && kind != "ids") fail(R"(This must be "auto", "text" or "ids".)");
  return kind == "auto" ? Study::Prompts::kAuto : kind == "text" ? Study::Prompts::kText : Study::Prompts::kIds;
}

}  // namespace

Study read_study(const std::filesystem::path& file) {
  const toml::table root = document::read_toml(file);
  if (const int64_t version = root["version"].value_or(int64_t{kVersion}); version > kVersion) {
    fail("{} is a study of version {}, but this build reads version {}. Update Moraine.", file.string(), version,
         kVersion);
  }
  Study study;
  const auto add_workloads = [&](Node n) { std::ranges::copy(workloads_in(n), std::back_inserter(study.workloads)); };
  const auto add_axes = [&](Node table) {
    for (const auto& entry : table_in(table)) {
      const std::string name(entry.first.str());
      at(entry.second, name + ": ", [&] { study.axes[lower_case(name)] = values_in(entry.second); });
    }
  };
  read_keys(root,
            {{"version", [](Node n) { number_in(n, 1, kVersion); }},
             {"model", [&](Node n) { study.axes["model"] = values_in(n); }},
             {"workloads", [&](Node n) { for_each(n, add_workloads); }},
             {"repetitions", [&](Node n) { study.repetitions = number_in(n, 1, kMaxRepetitions); }},
             {"prompts", [&](Node n) { study.prompts = prompts_in(n); }},
             {"reuse_server", [&](Node n) { study.reuses_server = truth_in(n); }},
             {"shuffle", [&](Node n) { study.shuffles = truth_in(n); }},
             {"seed", [&](Node n) { study.seed = number_in<int64_t>(n, 0, std::numeric_limits<int64_t>::max()); }},
             {"timeout", [&](Node n) { study.timeout = number_in(n, 1, kMaxTimeout); }},
             {"axes", add_axes},
             {"arm", [&](Node n) { for_each(n, [&](Node arm) { study.arms.push_back(arm_in(arm)); }); }}});
  if (study.arms.empty()) fail("{} has no [[arm]], so there is nothing to measure.", file.string());
  return study;
}

}  // namespace moraine::bench
