#include "text/grammar/keywords.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/ascii.h"

namespace moraine::text {
namespace {

using Json = nlohmann::ordered_json;
using Test = bool (Json::*)() const noexcept;

const Json* find(const Json& object, const std::string& keyword) {
  const auto found = object.find(keyword);
  return found == object.end() ? nullptr : &*found;
}

const Json* find(const Json& object, const std::string& keyword, Test test, std::string_view expected) {
  const Json* value = find(object, keyword);
  if (value != nullptr && !(value->*test)()) fail("In the schema, \"{}\" must be {}.", keyword, expected);
  return value;
}

Types named_types(const Json& name) {
  // With the names that tools written in Python have.
  static const std::map<std::string, Types> kTypes{
      {"null", kNull},     {"boolean", kTrue | kFalse}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},           {"object", kObject},   {"bool", kTrue | kFalse},
      {"int", kInteger},   {"float", kNumber},          {"str", kString},      {"list", kArray},
      {"dict", kObject}};
  const auto found = name.is_string() ? kTypes.find(lower_case(name.get<std::string>())) : kTypes.end();
  if (found == kTypes.end())
    fail("In the schema, \"type\" is {:.60}, which is no type of JSON.", name.dump(-1, ' ', true));
  return found->second;
}

void merge_types(const Json& object, Shape& shape) {
  const Json* type = find(object, "type");
  if (type == nullptr) return;
  Types types = type->is_array() ? 0 : named_types(*type);
  for (const Json& name : *type) types |= named_types(name);
  shape.types &= types;
}

void merge_count(const Json& object, const std::string& noun, Count& count) {
  const auto read = [&](const std::string& keyword, uint32_t absent) {
    const Json* value = find(object, keyword, &Json::is_number, "a number");
    if (value == nullptr) return absent;
    const double number = value->get<double>();
    if (number < 0 || number != std::floor(number)) fail("In the schema, \"{}\" must be a whole number.", keyword);
    return static_cast<uint32_t>(std::min<double>(number, Count::kUnlimited));
  };
  count.min = std::max(count.min, read("min" + noun, 0));
  count.max = std::min(count.max, read("max" + noun, Count::kUnlimited));
}

/// Calls `take` with each bound that `inclusive` and `exclusive` give, and whether it is excluded.
void read_bounds(const Json& object, const char* inclusive, const char* exclusive, auto take) {
  const Json* open = find(object, exclusive);
  const bool is_flag = open != nullptr && open->is_boolean();  // As draft 4 writes it.
  if (const Json* bound = find(object, inclusive, &Json::is_number, "a number")) {
    take(bound->get<long double>(), is_flag && open->get<bool>());
  }
  if (open != nullptr && !is_flag)
    take(find(object, exclusive, &Json::is_number, "a number")->get<long double>(), true);
}

void merge_interval(const Json& object, Interval& interval) {
  read_bounds(object, "minimum", "exclusiveMinimum", [&](long double low, bool excludes) {
    if (interval.is_above_low(low)) std::tie(interval.low, interval.excludes_low) = std::pair(low, excludes);
  });
  read_bounds(object, "maximum", "exclusiveMaximum", [&](long double high, bool excludes) {
    if (interval.is_below_high(high)) std::tie(interval.high, interval.excludes_high) = std::pair(high, excludes);
  });
}

void merge_pattern(const Json& object, Shape& shape) {
  const Json* found = find(object, "pattern", &Json::is_string, "a string");
  if (found == nullptr || (shape.types & kString) == 0) return;
  const auto& pattern = found->get_ref<const std::string&>();
  parse_regex(pattern);
  if (std::ranges::count(shape.patterns, pattern) == 0) shape.patterns.push_back(pattern);
}

/// `format` only annotates, but programs do go on to parse these.
void apply_format(const Json& object, Shape& shape) {
  static const std::string kDate =
      R"(([12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|([12]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29))";
  static const std::string kTime = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  static const std::map<std::string, std::string> kPatterns{{"date", kDate},
                                                            {"time", kTime},
                                                            {"date-time", kDate + "T" + kTime},
                                                            {"uuid", R"([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})"}};
  const Json* format = find(object, "format");
  if (format == nullptr || !format->is_string() || !shape.patterns.empty() || shape.length != Count()) return;
  const auto found = kPatterns.find(format->get<std::string>());
  if (found != kPatterns.end()) shape.format = "^" + found->second + "$";
}

void merge_items(const Json& object, Shape& shape) {
  const Json* first = find(object, "prefixItems", &Json::is_array, "an array");
  const Json* others = find(object, "items");
  if (others != nullptr && others->is_array()) {  // As drafts before 2020 write it.
    first = others;
    others = find(object, "additionalItems");
  }
  const size_t count = first == nullptr ? 0 : first->size();
  if (count > shape.first_items.size()) shape.first_items.resize(count, shape.other_items);
  for (size_t i = 0; i < shape.first_items.size(); ++i) {
    if (const Json* item = i < count ? &(*first)[i] : others) shape.first_items[i].push_back(item);
  }
  if (others != nullptr) shape.other_items.push_back(others);
}

KeyRule read_key_rule(const Json& object, Nfas& nfas) {
  KeyRule rule{.otherwise = find(object, "additionalProperties")};
  if (const Json* patterns = find(object, "patternProperties", &Json::is_object, "an object")) {
    for (const auto& [pattern, value] : patterns->get_ref<const Json::object_t&>()) {
      rule.patterns.push_back({&nfas.of(pattern), &value, has_shorthand(pattern)});
    }
  }
  return rule;
}

void list_properties(const Subschemas& objects, Shape& shape, Unenforced unenforced) {
  std::map<std::string, size_t> places;
  const auto property = [&](const std::string& name) -> Property& {
    const auto [place, is_new] = places.try_emplace(name, places.size());
    return is_new ? shape.properties.emplace_back(Property{name}) : shape.properties[place->second];
  };
  for (const Json* object : objects) {
    enforce(unenforced, [&] {
      const Json* listed = find(*object, "properties", &Json::is_object, "an object");
      if (listed == nullptr) return;
      for (const auto& entry : listed->get_ref<const Json::object_t&>()) property(entry.first);
      if (!object->contains("additionalProperties")) shape.is_map = false;
    });
  }
  for (const Json* object : objects) {
    enforce(unenforced, [&] {
      const Json* required = find(*object, "required", &Json::is_array, "an array of names");
      for (size_t i = 0; required != nullptr && i < required->size(); ++i) {
        if (!(*required)[i].is_string()) fail("In the schema, \"required\" must be an array of names.");
        property((*required)[i].get<std::string>()).is_required = true;
      }
    });
  }
  shape.is_map = shape.is_map && shape.properties.empty();
}

void merge_properties(const Json& object, Shape& shape, Nfas& nfas, Unenforced unenforced) {
  KeyRule rule;
  enforce(unenforced, [&] { rule = read_key_rule(object, nfas); });
  const Json* listed = find(object, "properties");
  for (Property& property : shape.properties) {
    Subschemas& value = property.value;
    const size_t before = value.size();
    if (const Json* own = listed == nullptr ? nullptr : find(*listed, property.name)) value.push_back(own);
    for (const KeyRule::Pattern& pattern : rule.patterns) {
      if (pattern.keys->accepts(property.name)) value.push_back(pattern.value);
    }
    if (value.size() == before && rule.otherwise != nullptr) value.push_back(rule.otherwise);
  }
  // The patterns say which keys are meant, unless others are provided for.
  if (!rule.patterns.empty() && rule.otherwise == nullptr) shape.is_map = false;
  if (!rule.patterns.empty() || rule.otherwise != nullptr) shape.key_rules.push_back(std::move(rule));
}

/// Equal numbers get equal text.
Literal to_literal(const Json& value) {
  if (value.is_number_float()) {
    const double number = value.get<double>();
    if (number != std::floor(number)) return {kFraction, value.dump()};
    return {kInteger, fmt::format("{:.0f}", number == 0 ? 0 : number)};
  }
  if (value.is_boolean()) return {value.get<bool>() ? kTrue : kFalse, value.dump()};
  if (value.is_structured()) return {value.is_array() ? kArray : kObject, value.dump()};
  return {value.is_null() ? kNull : value.is_string() ? kString : kInteger, value.dump()};
}

void keep_literals(const Subschemas& values, Shape& shape, Nfas& nfas) {
  std::set<std::string> earlier;
  if (shape.literals) {
    for (const Literal& literal : *shape.literals) earlier.insert(literal.json);
  }
  std::vector<Literal> kept;
  Types types = 0;
  for (const Json* value : values) {
    Literal literal = to_literal(*value);
    if ((shape.types & literal.type) == 0 || !is_within_bounds(*value, shape, nfas)) continue;
    if (shape.literals && !earlier.contains(literal.json)) continue;
    types |= literal.type;
    kept.push_back(std::move(literal));
  }
  shape.literals = std::move(kept);
  shape.types = types;
}

void merge_literals(const Json& object, Shape& shape, Nfas& nfas) {
  if (const Json* value = find(object, "const")) keep_literals({value}, shape, nfas);
  if (const Json* listed = find(object, "enum", &Json::is_array, "an array")) {
    Subschemas values;
    for (const Json& value : *listed) values.push_back(&value);
    keep_literals(values, shape, nfas);
  }
}

void check_literals(const Shape& shape) {
  constexpr std::string_view kWhere = R"( beside "enum" or "const")";
  if ((shape.types & kObject) != 0 && !(shape.properties.empty() && shape.key_rules.empty())) {
    refuse_keyword("properties", kWhere);
  }
  if ((shape.types & kArray) != 0 &&
      !(shape.first_items.empty() && shape.other_items.empty() && shape.item_count == Count())) {
    refuse_keyword("items", kWhere);
  }
}

}  // namespace

Shape merge_keywords(const Subschemas& objects, Nfas& nfas, Unenforced unenforced) {
  Shape shape;
  const auto merge = [&](auto step) {
    for (const Json* object : objects) enforce(unenforced, [&] { step(*object); });
  };
  merge([&](const Json& object) { merge_types(object, shape); });
  merge([&](const Json& object) { merge_interval(object, shape.interval); });
  merge([&](const Json& object) { merge_count(object, "Length", shape.length); });
  merge([&](const Json& object) { merge_count(object, "Items", shape.item_count); });
  merge([&](const Json& object) { merge_items(object, shape); });
  merge([&](const Json& object) { merge_pattern(object, shape); });
  if ((shape.types & kObject) != 0) {
    list_properties(objects, shape, unenforced);
    merge([&](const Json& object) { merge_properties(object, shape, nfas, unenforced); });
  }
  merge([&](const Json& object) { merge_literals(object, shape, nfas); });
  if (shape.literals) enforce(unenforced, [&] { check_literals(shape); });
  merge([&](const Json& object) { apply_format(object, shape); });
  return shape;
}

bool is_within_bounds(const Json& value, const Shape& shape, Nfas& nfas) {
  if (value.is_number()) {
    const auto number = value.get<long double>();
    return shape.interval.is_above_low(number) && shape.interval.is_below_high(number);
  }
  if (!value.is_string()) return true;
  const auto& text = value.get_ref<const std::string&>();
  const size_t length = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  return length >= shape.length.min && length <= shape.length.max &&
         std::ranges::all_of(shape.patterns,
                             [&](const std::string& pattern) { return nfas.of(pattern).accepts(text); });
}

Subschemas schemas_of_member(const Shape& object, std::string_view key) {
  const auto listed = std::ranges::find(object.properties, key, &Property::name);
  if (listed != object.properties.end()) return listed->value;
  Verdicts matches;
  for (const KeyRule& rule : object.key_rules) {
    for (const KeyRule::Pattern& pattern : rule.patterns) matches.push_back(pattern.keys->accepts(key));
  }
  return schemas_of_member(object, matches);
}

Subschemas schemas_of_member(const Shape& object, const Verdicts& matches) {
  Subschemas value;
  size_t next = 0;
  for (const KeyRule& rule : object.key_rules) {
    const size_t before = value.size();
    for (const KeyRule::Pattern& pattern : rule.patterns) {
      if (matches[next++]) value.push_back(pattern.value);
    }
    if (value.size() == before && rule.otherwise != nullptr) value.push_back(rule.otherwise);
  }
  return value;
}

void refuse_keyword(std::string_view keyword, std::string_view where) {
  fail("The schema's keyword \"{}\" cannot be enforced{}. Remove it, or say it in a description.", keyword, where);
}

}  // namespace moraine::text
