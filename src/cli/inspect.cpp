#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/printable.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/model_argument.h"
#include "gguf/reader.h"
#include "gguf/table_file.h"

namespace moraine::cli {
namespace {

struct InspectArguments {
  ModelArgument model;
  bool metadata = false;
  bool tensors = false;
  bool json = false;
};

struct Total {
  uint64_t tensors = 0;
  uint64_t parameters = 0;
  uint64_t bytes = 0;

  void add(const gguf::Tensor& tensor) {
    ++tensors;
    parameters += tensor.values();
    bytes += tensor.bytes();
  }
};

struct Totals {
  Total all;
  Total experts;
  Total table;
  std::map<std::string_view, Total> types;

  explicit Totals(const gguf::Reader& model) {
    for (const gguf::Tensor& tensor : model.tensors()) {
      all.add(tensor);
      types[quant::info(tensor.type).name].add(tensor);
      if (tensor.name.find("_exps.") != std::string::npos) experts.add(tensor);
      if (tensor.name == gguf::kTableTensor) table.add(tensor);
    }
  }
};

std::string format_count(uint64_t count) {
  const auto number = static_cast<double>(count);
  if (number >= 1e9) return fmt::format("{:.2f} billion", number / 1e9);
  return number >= 1e6 ? fmt::format("{:.1f} million", number / 1e6) : std::to_string(count);
}

/// Shortens long strings and arrays.
template <class T>
std::string preview(const T& value) {
  constexpr size_t kLongestText = 72;
  constexpr size_t kMostElements = 6;
  if constexpr (gguf::kIsArray<T>) {
    std::vector<std::string> shown;
    for (size_t i = 0; i < std::min(value.size(), kMostElements); ++i) {
      shown.push_back(preview<typename T::value_type>(value[i]));
    }
    if (value.size() > kMostElements) shown.push_back(fmt::format("... {} in all", value.size()));
    return fmt::format("[{}]", fmt::join(shown, ", "));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const std::string start = printable(std::string_view(value).substr(0, kLongestText));
    return value.size() > kLongestText ? fmt::format("\"{}\"... {} bytes", start, value.size()) : '"' + start + '"';
  } else {
    return fmt::format("{}", value);
  }
}

std::string preview_value(const gguf::Value& value) {
  return std::visit([](const auto& stored) { return preview(stored); }, value);
}

void print_field(std::string_view label, std::string_view text) { fmt::print("{:<14}{}\n", label, text); }

/// Reads the keys without regard to their types, so that an odd file can still be inspected.
void print_description(const gguf::Metadata& metadata) {
  const auto text_of = [&](const std::string& key) -> std::string {
    const auto found = metadata.entries().find(key);
    if (found == metadata.entries().end()) return "";
    const auto* text = std::get_if<std::string>(&found->second);
    return text != nullptr ? printable(std::string_view(*text).substr(0, 200)) : preview_value(found->second);
  };
  const std::string prefix = text_of("general.architecture") + ".";
  const std::pair<std::string_view, std::string> lines[] = {
      {"name", "general.name"},
      {"architecture", "general.architecture"},
      {"layers", prefix + "block_count"},
      {"width", prefix + "embedding_length"},
      {"context", prefix + "context_length"},
      {"window", prefix + "attention.sliding_window"},
      {"streams", prefix + "hyper_connection.count"},
      {"draft layers", prefix + "nextn_predict_layers"},
      {"experts", prefix + "expert_count"},
      {"experts used", prefix + "expert_used_count"},
      {"tokenizer", "tokenizer.ggml.model"},
      {"pre-tokenizer", "tokenizer.ggml.pre"},
  };
  for (const auto& [label, key] : lines) {
    if (metadata.contains(key)) print_field(label, text_of(key));
  }
  print_field("chat template", metadata.contains("tokenizer.chat_template") ? "yes" : "no");
}

void print_summary(const gguf::Reader& model) {
  for (const platform::InputFile& file : model.shards()) print_field("file", printable(file.path().string()));
  print_description(model.metadata());
  const Totals totals(model);
  print_field("parameters", format_count(totals.all.parameters));
  if (totals.table.tensors > 0) print_field("  in n-grams", format_count(totals.table.parameters));
  print_field("size", format_size(totals.all.bytes));
  if (totals.experts.tensors > 0) print_field("  in experts", format_size(totals.experts.bytes));
  if (totals.table.tensors > 0)
    print_field("  in n-grams", format_size(totals.table.bytes) + ", which stay on the disk");
  for (const auto& [type, total] : totals.types) {
    print_field(fmt::format("  in {}", type),
                fmt::format("{}, {} tensor{}", format_size(total.bytes), total.tensors, total.tensors == 1 ? "" : "s"));
  }
}

void print_metadata(const gguf::Metadata& metadata) {
  fmt::print("\n");
  for (const auto& [key, value] : metadata.entries()) {
    fmt::print("{:<48} {:<8} {}\n", printable(key), gguf::type_name(value), preview_value(value));
  }
}

void print_tensors(const gguf::Reader& model) {
  fmt::print("\n");
  for (const gguf::Tensor& tensor : model.tensors()) {
    fmt::print("{:<40} {:<8} {:<22} {:>10}\n", printable(tensor.name), quant::info(tensor.type).name,
               fmt::format("{}", fmt::join(tensor.dims, " x ")), format_size(tensor.bytes()));
  }
}

void print_json(const gguf::Reader& model) {
  const Totals totals(model);
  OrderedJson all = {{"version", 1},
                     {"files", OrderedJson::array()},
                     {"parameters", totals.all.parameters},
                     {"bytes", totals.all.bytes},
                     {"expert_bytes", totals.experts.bytes},
                     {"table_bytes", totals.table.bytes},
                     {"metadata", OrderedJson::object()},
                     {"tensors", OrderedJson::array()}};
  for (const platform::InputFile& file : model.shards()) all["files"].push_back(file.path().string());
  for (const auto& [key, value] : model.metadata().entries()) {
    all["metadata"][key] = std::visit([](const auto& stored) { return OrderedJson(stored); }, value);
  }
  for (const gguf::Tensor& tensor : model.tensors()) {
    all["tensors"].push_back({{"name", tensor.name},
                              {"type", quant::info(tensor.type).name},
                              {"dims", tensor.dims},
                              {"bytes", tensor.bytes()},
                              {"shard", tensor.shard},
                              {"offset", tensor.offset}});
  }
  constexpr bool kAsciiOnly = true;  // Keeps the control characters beyond ASCII from a terminal too.
  fmt::print("{}\n", all.dump(-1, ' ', kAsciiOnly, OrderedJson::error_handler_t::replace));
}

void inspect(const InspectArguments& options) {
  const gguf::Reader model(options.model.resolve());
  if (options.json) return print_json(model);
  print_summary(model);
  if (options.metadata) print_metadata(model.metadata());
  if (options.tensors) print_tensors(model);
}

}  // namespace

Command inspect_command() {
  Command command{"inspect", "Check a model's files and describe them", "moraine inspect model.gguf --tensors"};
  auto& options = command.keep<InspectArguments>();
  command.flag("--metadata", options.metadata, "List every key, with long values shortened");
  command.flag("--tensors", options.tensors, "List every tensor");
  command.flag("--json", options.json, "Print everything in full as one JSON object");
  options.model.add_to(command);
  command.action = [&options] { inspect(options); };
  return command;
}

}  // namespace moraine::cli
