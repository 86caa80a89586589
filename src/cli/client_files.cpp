#include "cli/client_files.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "cli/json.h"
#include "hub/json.h"
#include "text/text_file.h"

namespace moraine::cli {
namespace {

using hub::Json;

constexpr uint64_t kLargestText = 4 * kMiB;

/// Each of `ours` is merged into the entry that has its name, or else added.
Json joined(Json theirs, const Json& ours) {
  for (const Json& entry : ours) {
    const auto is_namesake = [&](const Json& other) { return hub::member(other, "name") == entry.at("name"); };
    const auto namesake = std::find_if(theirs.begin(), theirs.end(), is_namesake);
    namesake != theirs.end() ? namesake->merge_patch(entry) : theirs.push_back(entry);
  }
  return theirs;
}

Json read_toml_text(const std::string& text, const std::string& name) {
  return hub::parse_json(document::toml_as_json(text, name), name);
}

std::string merge_toml(std::string text, const ClientSettings& settings, const std::string& name) {
  for (const auto& [path, value, yields] : due_settings(settings, read_toml_text(text, name))) {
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
  const ClientSettings due = due_settings(settings, before);
  for (const ClientSetting& setting : due) apply(setting, after, name);
  if (!due.empty()) text = after.dump(2) + "\n";
  return text;
}

}  // namespace

const FileFormat kJsonFile = {read_json_text, merge_json};
const FileFormat kTomlFile = {read_toml_text, merge_toml};

ClientSettings due_settings(const ClientSettings& settings, const Json& before) {
  ClientSettings due;
  for (ClientSetting setting : settings) {
    const Json& value = value_at(before, setting.path);
    if (setting.value.is_array() && value.is_array()) setting.value = joined(value, setting.value);
    if (setting.yields ? value.is_null() : value != setting.value) due.push_back(std::move(setting));
  }
  return due;
}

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
