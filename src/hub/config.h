#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace moraine::hub {

/// A model's `config.json`. The members of `rope_scaling` and of its successor `rope_parameters` appear as `rope.NAME`,
/// and so do the rotary settings that older files have at the top level. A null counts as absent.
/// A vision tower's settings appear as `vision.NAME`, and those in its image processor's file as `processor.NAME`.
class Config {
 public:
  explicit Config(const std::filesystem::path& path);

  bool has(const std::string& key) const { return values_.contains(key); }

  /// Each throws `Error` for a value of another type, or if the key is absent and there is no fallback.
  uint32_t size(const std::string& key, std::optional<uint32_t> fallback = {}) const;
  double number(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  /// The elements as text. Empty if the key is absent.
  std::vector<std::string> list(const std::string& key) const;
  /// One whole number or a list of them, such as token ids. Empty if the key is absent.
  std::vector<uint32_t> indices(const std::string& key) const;

  /// A list of any numbers. Empty if the key is absent.
  std::vector<float> numbers(const std::string& key) const;

  /// Refuses a model with a setting that GGUF or the engine has no form for.
  void refuse_if(bool condition, std::string_view setting) const;

  using Value = std::variant<double, bool, std::string, std::vector<std::string>>;

 private:
  template <class T>
  T get(const std::string& key, const std::optional<T>& fallback, std::string_view kind) const;

  std::string origin_;
  std::map<std::string, Value> values_;
};

}  // namespace moraine::hub
