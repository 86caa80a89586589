#include "gguf/names.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "gguf/mmproj_names.h"
#include "gguf/table_file.h"

namespace moraine::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".gguf";

std::vector<std::string> file_names_in(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder.empty() ? "." : folder, error);
  if (error) fail("Cannot list {}: {}.", folder.string(), error.message());
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries) {
    if (!entry.is_directory(error)) names.push_back(entry.path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<fs::path> find_table_in(const fs::path& folder, const ShardName& name) {
  std::vector<fs::path> tables;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (!may_name_table(entry.path().filename().string())) continue;
    const std::optional<ShardName> table = table_shard_at(entry.path());
    if (table && table->has_place_of(name)) tables.push_back(entry.path());
  }
  if (tables.size() > 1) {
    fail("Both {} and {} could be the model's table of n-grams. Link the right one beside the shards as {}.",
         tables[0].string(), tables[1].string(), name.file_name());
  }
  return tables.empty() ? std::nullopt : std::optional(tables.front());
}

}  // namespace

std::string ShardName::file_name() const { return fmt::format("{}-{:05}-of-{:05}.gguf", stem, shard + 1, count); }

std::optional<ShardName> parse_shard_name(std::string_view file_name) {
  constexpr std::string_view kPattern = "-#####-of-#####.gguf";
  if (file_name.size() < kPattern.size()) return std::nullopt;
  const size_t stem_length = file_name.size() - kPattern.size();
  const std::string suffix = lower_case(file_name.substr(stem_length));
  const auto matches = [](char c, char wanted) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
  if (!std::ranges::equal(suffix, kPattern, matches)) return std::nullopt;
  return ShardName{std::string(file_name.substr(0, stem_length)), std::stoi(suffix.substr(1, 5)) - 1,
                   std::stoi(suffix.substr(10, 5))};
}

std::string model_name(std::string_view file_name) {
  if (const std::optional<ShardName> name = parse_shard_name(file_name)) return name->stem;
  if (lower_case(file_name).ends_with(kExtension)) file_name.remove_suffix(kExtension.size());
  return std::string(file_name);
}

bool is_drafter_file(std::string_view file_name) {
  const std::string name = lower_case(file_name);
  return name.ends_with(kExtension) &&
         (name.starts_with("mtp-") || name.starts_with("dflash-") || name.starts_with("dspark-"));
}

bool is_model_file(std::string_view file_name) {
  const std::string name = lower_case(file_name);
  const bool is_companion =
      name.starts_with('.') || is_drafter_file(name) || name.starts_with("imatrix") || is_mmproj_file(name);
  return name.ends_with(kExtension) && !is_companion;
}

fs::path find_model_in(const fs::path& folder) {
  const std::vector<std::string> names = file_names_in(folder);
  std::map<std::pair<std::string, int>, std::string> models;
  for (const std::string& name : names) {
    if (!is_model_file(name) || (may_name_table(name) && table_shard_at(folder / name))) continue;
    models.try_emplace({model_name(name), parse_shard_name(name).value_or(ShardName{}).count}, name);
  }
  if (models.size() == 1) return folder / models.begin()->second;
  if (models.size() > 1) {
    std::string list;
    for (const auto& [model, name] : models) list += "\n  " + name;
    fail("{} holds {} models. Name one of these files:{}", folder.string(), models.size(), list);
  }
  if (std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(".safetensors"); })) {
    fail("{} holds safetensors and no GGUF file. Make one with \"moraine convert\".", folder.string());
  }
  fail("{} holds no GGUF model. Name a .gguf file or the folder that it lies in.", folder.string());
}

fs::path find_shard_in(const fs::path& folder, const ShardName& name) {
  fs::path usual = folder / name.file_name();
  if (std::error_code unknown; fs::exists(usual, unknown)) return usual;
  for (const std::string& candidate : file_names_in(folder)) {
    const std::optional<ShardName> parsed = parse_shard_name(candidate);
    if (parsed && parsed->file_name() == name.file_name()) return folder / candidate;
  }
  const fs::path here = fs::absolute(folder.empty() ? "." : folder);
  for (const fs::path& place : {here.lexically_normal(), (here / "..").lexically_normal()}) {
    if (const std::optional<fs::path> table = find_table_in(place, name)) return *table;
  }
  fail("{} is missing. All {} shards must be in one folder: download it, or run \"moraine pull\" again.",
       usual.string(), name.count);
}

}  // namespace moraine::gguf
