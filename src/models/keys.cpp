#include "models/keys.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/error.h"

namespace moraine::models {
namespace {

template <class T>
T entry_of(const gguf::Metadata& metadata, const std::string& key, int layer) {
  const auto list = metadata.get<std::vector<T>>(key);
  if (layer >= std::ssize(list)) fail("{} has {} entries, which leaves none for layer {}.", key, list.size(), layer);
  return list[layer];
}

}  // namespace

void refuse_feature(std::string_view origin, std::string_view feature) {
  fail("This model needs {} ({}), which Moraine does not support. Use a file without it.", feature, origin);
}

bool Keys::is_list(std::string_view key) const {
  const auto is_array = []<class T>(const T&) { return gguf::kIsArray<T>; };
  return has(key) && std::visit(is_array, metadata_.entries().at(name(key)));
}

bool Keys::flag_of_layer(std::string_view key, int layer) const { return entry_of<bool>(metadata_, name(key), layer); }

int Keys::size_of_layer(std::string_view key, int layer, int most) const {
  const auto value = entry_of<int64_t>(metadata_, name(key), layer);
  if (value < 0 || value > most)
    fail("{} is {} for layer {}, but must be from 0 to {}.", name(key), value, layer, most);
  return static_cast<int>(value);
}

int64_t Keys::common_size(std::string_view key) const {
  auto sizes = metadata_.get<std::vector<int64_t>>(name(key));
  std::erase(sizes, 0);
  if (sizes.empty()) return 0;
  if (std::ranges::count(sizes, sizes[0]) != std::ssize(sizes)) refuse(key, "layers of different sizes");
  return sizes[0];
}

int Keys::size(std::string_view key, int most) const {
  const auto value = is_list(key) ? common_size(key) : metadata_.get<int64_t>(name(key));
  if (value < 1 || value > most) fail("{} is {}, but must be from 1 to {}.", name(key), value, most);
  return static_cast<int>(value);
}

int Keys::size_in_layer(std::string_view key, int layer, int most) const {
  // A list need not cover a draft head.
  const bool is_listed = is_list(key) && layer < std::ssize(metadata_.get<std::vector<int64_t>>(name(key)));
  const int own = is_listed ? size_of_layer(key, layer, most) : 0;
  return own > 0 ? own : size(key, most);
}

float Keys::positive(std::string_view key) const {
  const auto value = metadata_.get<float>(name(key));
  if (!std::isfinite(value) || value <= 0) fail("{} is {}, but must be a number above 0.", name(key), value);
  return value;
}

void Keys::require_multiple(std::string_view key, int value, int step) const {
  if (value % step != 0) fail("{} is {}, but must be a multiple of {}.", name(key), value, step);
}

}  // namespace moraine::models
