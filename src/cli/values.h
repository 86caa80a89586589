#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

/// Option values from text, and back for the help.
namespace moraine::cli {

/// What an option's handler takes.
using Text = const std::string&;

inline constexpr int kMaxPort = 65535;

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <class T>
constexpr bool kIsPath =
    std::is_same_v<T, std::filesystem::path> || std::is_same_v<T, std::optional<std::filesystem::path>>;

/// Reads `true`, `yes`, `on` and `1`, and their opposites, in any letter case.
std::optional<bool> parse_truth(const std::string& text);

/// The parts between commas.
std::vector<std::string> split_list(const std::string& text);

/// `parse_size` for memory or disk space, where a small number without a unit is a slip.
uint64_t parse_space(std::string_view text);
/// Whether `text` is such a number, other than 0.
bool lacks_unit(std::string_view text);

inline void read_value(const std::string& text, std::string& value) { value = text; }
inline void read_value(const std::string& text, std::filesystem::path& value) { value = text; }

template <Number T>
void read_value(const std::string& text, T& value) {
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc::result_out_of_range) fail<UsageError>("{} is out of range.", text);
  if (error != std::errc() || rest != end || !std::isfinite(static_cast<double>(value))) {
    const char* kind = std::is_unsigned_v<T> ? "whole number of 0 or more" : "whole number";
    fail<UsageError>("\"{}\" is not a {}.", text, std::is_integral_v<T> ? kind : "number");
  }
}

template <class T>
void read_value(const std::string& text, std::optional<T>& value) {
  read_value(text, value.emplace());
}

inline std::string show_value(const std::string& value) { return value; }
inline std::string show_value(const std::filesystem::path& value) { return value.string(); }

template <Number T>
std::string show_value(T value) {
  return fmt::format("{}", value);
}

template <class T>
std::string show_value(const std::optional<T>& value) {
  return value ? show_value(*value) : "";
}

template <class T>
std::string show_value(const std::vector<T>& list) {
  std::string text;
  for (const T& item : list) text += (text.empty() ? "" : ",") + show_value(item);
  return text;
}

}  // namespace moraine::cli
