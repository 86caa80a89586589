#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace moraine::text {

class Nfa;

/// What to do about a part of a schema that is malformed, or that restricts values in a way that cannot be enforced.
enum class Unenforced { kRefuse, kIgnore };

/// A set of JSON's kinds of value.
using Types = unsigned;
inline constexpr Types kNull = 1, kTrue = 2, kFalse = 4, kInteger = 8, kFraction = 16, kString = 32, kArray = 64,
                       kObject = 128;
inline constexpr Types kNumber = kInteger | kFraction, kAnyType = 255;

/// Places in a schema, all of which a value must fit. With none, any value does.
using Subschemas = std::vector<const nlohmann::ordered_json*>;

struct Count {
  static constexpr uint32_t kUnlimited = UINT32_MAX;

  uint32_t min = 0;
  uint32_t max = kUnlimited;

  bool operator==(const Count&) const = default;
};

struct Interval {
  static constexpr long double kInfinity = std::numeric_limits<long double>::infinity();

  long double low = -kInfinity;
  long double high = kInfinity;
  bool excludes_low = false;
  bool excludes_high = false;

  bool is_above_low(long double value) const { return excludes_low ? value > low : value >= low; }
  bool is_below_high(long double value) const { return excludes_high ? value < high : value <= high; }
  bool operator==(const Interval&) const = default;
};

struct Literal {
  Types type;
  std::string json;
};

struct Property {
  std::string name;
  Subschemas value;
  bool is_required = false;
};

/// What one schema object says of the keys that it does not list.
struct KeyRule {
  struct Pattern {
    const Nfa* keys;
    const nlohmann::ordered_json* value;
    bool has_shorthand;
  };

  std::vector<Pattern> patterns;
  const nlohmann::ordered_json* otherwise = nullptr;  ///< For a key that fits no pattern. Null allows any value.
};

/// One alternative of a schema, with its references followed and its parts merged.
struct Shape {
  Types types = kAnyType;
  std::optional<std::vector<Literal>> literals;  ///< If set, the value is one of these, and they fit the rest.

  Interval interval;

  Count length;
  std::vector<std::string> patterns;
  /// The pattern of a date, a time or a UUID, none of which reads as JSON. Values need not fit it, but generated ones
  /// do.
  std::optional<std::string> format;

  Count item_count;
  std::vector<Subschemas> first_items;
  Subschemas other_items;

  std::vector<Property> properties;
  std::vector<KeyRule> key_rules;
  bool is_map = true;  ///< The schema leaves the keys to the model.

  /// Whether an object is generated with keys beyond the listed ones.
  bool has_free_keys() const {
    return is_map || std::ranges::any_of(key_rules, [](const KeyRule& rule) { return !rule.patterns.empty(); });
  }
};

}  // namespace moraine::text
