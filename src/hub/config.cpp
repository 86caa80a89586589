#include "hub/config.h"

#include <charconv>
#include <cmath>

#include "hub/json.h"

namespace moraine::hub {
namespace {

constexpr double kLargestSize = 1 << 24;

void add_members(const Json& object, const std::string& prefix, std::map<std::string, Config::Value>& values) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number()) values[prefix + key] = value.get<double>();
    if (value.is_boolean()) values[prefix + key] = value.get<bool>();
    if (value.is_string()) values[prefix + key] = value.get<std::string>();
    if (!value.is_array()) continue;
    std::vector<std::string> list;
    for (const Json& item : value) list.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    values[prefix + key] = std::move(list);
  }
}

void add_tower(const std::filesystem::path& folder, const Json& config, std::map<std::string, Config::Value>& values) {
  if (!config.is_object()) return;
  add_members(config, "vision.", values);
  add_members(member(config, "rope_parameters"), "vision.rope.", values);
  const auto add_sizes = [&](const Json& processor) {
    for (const std::string size : {"size", "max_image_size"})
      add_members(member(processor, size), "processor." + size + '.', values);
  };
  add_sizes(config);
  // Newer checkpoints keep the image processor's settings within the processor's.
  for (const char* name : {"preprocessor_config.json", "processor_config.json"}) {
    if (!std::filesystem::exists(folder / name)) continue;
    const Json file = read_json(folder / name);
    for (const Json* processor : {&file, &member(file, "image_processor")}) {
      add_members(*processor, "processor.", values);
      add_sizes(*processor);
    }
  }
}

}  // namespace

Config::Config(const std::filesystem::path& path) : origin_(path.string()) {
  const Json outer = read_json(path);
  const Json& text_model = member(outer, "text_config");  // Of a model that also takes images.
  for (const Json* json : {&text_model, &outer}) {
    add_members(*json, "", values_);
    add_members(member(*json, "rope_scaling"), "rope.", values_);
    add_members(member(*json, "rope_parameters"), "rope.", values_);
  }
  add_tower(path.parent_path(), member(outer, "vision_config"), values_);
  const std::pair<const char*, const char*> synonyms[] = {
      {"rope_theta", "rope.rope_theta"},
      {"partial_rotary_factor", "rope.partial_rotary_factor"},
      {"rope.type", "rope.rope_type"},
      {"num_local_experts", "num_experts"},
      {"hidden_activation", "hidden_act"},
      {"n_routed_experts", "num_experts"},
      {"vision.depth", "vision.num_hidden_layers"},
      {"vision.num_heads", "vision.num_attention_heads"},
  };
  for (const auto& [other, usual] : synonyms) {
    if (has(other)) values_.try_emplace(usual, values_.at(other));
  }
}

template <class T>
T Config::get(const std::string& key, const std::optional<T>& fallback, std::string_view kind) const {
  const auto found = values_.find(key);
  if (found == values_.end()) {
    if (!fallback) fail("{} lacks {}.", origin_, key);
    return *fallback;
  }
  if (!std::holds_alternative<T>(found->second)) fail("{}: {} must be {}.", origin_, key, kind);
  return std::get<T>(found->second);
}

uint32_t Config::size(const std::string& key, std::optional<uint32_t> fallback) const {
  const double value = number(key, fallback);
  if (value < 1 || value > kLargestSize || value != std::floor(value)) {
    fail("{}: {} is {}, and must be a whole number from 1 to {}.", origin_, key, value, kLargestSize);
  }
  return static_cast<uint32_t>(value);
}

double Config::number(const std::string& key, std::optional<double> fallback) const {
  return get(key, fallback, "a number");
}

bool Config::flag(const std::string& key, bool fallback) const { return get<bool>(key, fallback, "true or false"); }

std::string Config::text(const std::string& key, const std::optional<std::string>& fallback) const {
  return get(key, fallback, "a string");
}

std::vector<std::string> Config::list(const std::string& key) const {
  return get(key, std::optional(std::vector<std::string>()), "a list");
}

std::vector<uint32_t> Config::indices(const std::string& key) const {
  const bool is_single = has(key) && std::holds_alternative<double>(values_.at(key));
  std::vector<uint32_t> numbers;
  for (const std::string& item : is_single ? std::vector{fmt::format("{}", number(key))} : list(key)) {
    const char* end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, numbers.emplace_back());
    if (error != std::errc() || stop != end) fail("{}: {} must hold whole numbers.", origin_, key);
  }
  return numbers;
}

std::vector<float> Config::numbers(const std::string& key) const {
  std::vector<float> values;
  for (const std::string& item : list(key)) {
    const Json number = Json::parse(item, nullptr, false);
    if (!number.is_number()) fail("{}: {} must hold numbers.", origin_, key);
    values.push_back(number.get<float>());
  }
  return values;
}

void Config::refuse_if(bool condition, std::string_view setting) const {
  if (condition) fail("{}: a model with {} cannot be converted.", origin_, setting);
}

}  // namespace moraine::hub
