#include "cli/client_files.h"

#include <utility>

#include "base/ascii.h"
#include "hub/json.h"
#include "text/text_file.h"

namespace moraine::cli {
namespace {

using hub::Json;
using OrderedJson = nlohmann::ordered_json;

constexpr uint64_t kLargestText = 4 * kMiB;

/// Whether merging the setting into `before` changes anything.
bool is_due(const ClientSetting& setting, const Json& before) {
  const Json& value = value_at(before, setting.path);
  return setting.yields ? value.is_null() : value != setting.value;
}

Json read_toml_text(const std::string& text, const std::string& name) {
  return hub::parse_json(document::toml_as_json(text, name), name);
}

std::string merge_toml(std::string text, const ClientSettings& settings, const std::string& name) {
  const Json before = read_toml_text(text, name);
  for (const ClientSetting& setting : settings) {
    if (!is_due(setting, before)) continue;
    const auto& [path, value, yields] = setting;
    const std::string written = value.is_string() ? document::toml_string(value.get<std::string>()) : value.dump();
    text = value.is_null() ? document::without_toml_value(std::move(text), path, name)
                           : document::with_toml_value(std::move(text), path, written, name);
  }
  return text;
}

Json read_json_text(const std::string& text, const std::string& name) {
  return trim(text).empty() ? Json::object() : hub::parse_json(text, name);
}

void apply(const ClientSetting& setting, OrderedJson& document, const std::string& name) {
  OrderedJson* parent = nullptr;
  OrderedJson* place = &document;
  for (const std::string& key : setting.path) {
    if (!place->is_object() && !place->is_null())
      fail("{} has no object where \"{}\" belongs, and was left alone.", name, key);
    parent = std::exchange(place, &(*place)[key]);
  }
  *place = setting.value;
  if (setting.value.is_null()) parent->erase(setting.path.back());
}

std::string merge_json(std::string text, const ClientSettings& settings, const std::string& name) {
  Json before;
  try {
    before = read_json_text(text, name);
  } catch (const Error& error) {
    fail("{}\nIt was left alone, as any comments in it would be lost. Leave out --write, and add the settings by hand.",
         error.what());
  }
  OrderedJson after = OrderedJson::parse(trim(text).empty() ? "{}" : text);
  bool is_changed = false;
  for (const ClientSetting& setting : settings) {
    if (!is_due(setting, before)) continue;
    apply(setting, after, name);
    is_changed = true;
  }
  if (is_changed) text = after.dump(2) + "\n";
  return text;
}

}  // namespace

const FileFormat kJsonFile = {read_json_text, merge_json};
const FileFormat kTomlFile = {read_toml_text, merge_toml};

std::string read_client_file(const std::filesystem::path& file) {
  std::error_code unknown;
  return std::filesystem::exists(file, unknown) ? text::read_text_file(file, kLargestText) : "";
}

const Json& value_at(const Json& document, const document::KeyPath& path) {
  const Json* place = &document;
  for (const std::string& key : path) place = &hub::member(*place, key);
  return *place;
}

}  // namespace moraine::cli
