#include "hub/records.h"

#include <set>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "hub/json.h"
#include "platform/file.h"

namespace moraine::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr const char* kFileName = "pulled.json";

std::string key_for(const std::string& quant) { return quant.empty() ? "(default)" : lower_case(quant); }

/// Damaged records cost only a check of the files against the server.
Json read_models(const fs::path& folder) {
  Json records;
  try {
    records = read_optional_json(folder / kFileName);
  } catch (const Error& error) {
    log::debug("{}", printable(error.what()));
  }
  const Json& version = member(records, "version");
  if (version.is_number() && version > kVersion) {
    fail("{} was written by a newer Moraine. Use that, or another --models-dir.", (folder / kFileName).string());
  }
  return member(records, "models").is_object() ? records.at("models") : Json::object();
}

/// Empty unless all the files of a record are still there in full.
std::vector<std::string> complete_files(const fs::path& folder, const Json& record) {
  std::vector<std::string> names;
  for (const Json& file : record) {
    if (!member(file, "name").is_string()) return {};
    names.push_back(file.at("name").get<std::string>());
    std::error_code absent;
    if (member(file, "size") != fs::file_size(folder / names.back(), absent) || absent) return {};
  }
  return names;
}

}  // namespace

std::optional<fs::path> find_pulled(const fs::path& folder, const std::string& quant) {
  const std::vector<std::string> names = complete_files(folder, member(read_models(folder), key_for(quant)));
  return names.empty() ? std::nullopt : std::optional(folder / names.front());
}

std::vector<std::string> pulled_files(const fs::path& folder) {
  std::set<std::string> all;
  for (const Json& record : read_models(folder)) {
    for (std::string& name : complete_files(folder, record)) all.insert(std::move(name));
  }
  return {all.begin(), all.end()};
}

void record_pulled(const fs::path& folder, const std::string& quant, std::span<const std::string> files) {
  Json models = read_models(folder);
  Json& entry = models[key_for(quant)] = Json::array();
  for (const std::string& name : files) entry.push_back({{"name", name}, {"size", fs::file_size(folder / name)}});
  platform::write_file(folder / kFileName, Json{{"version", kVersion}, {"models", models}}.dump(2) + "\n");
}

}  // namespace moraine::hub
