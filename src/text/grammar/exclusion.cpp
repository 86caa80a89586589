#include "text/grammar/exclusion.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/grammar/keywords.h"

namespace moraine::text {
namespace {

constexpr int kMaxDepth = 3;       ///< Of the properties and items that are searched for a difference.
constexpr size_t kMaxPieces = 16;  ///< Into which one branch is cut.

const Subschemas& no_value() {
  static const nlohmann::ordered_json kFalse = false;
  static const Subschemas kNoValue{&kFalse};
  return kNoValue;
}

bool counts_differ(Count a, Count b) { return a.max < b.min || b.max < a.min; }

bool ends_before(const Interval& a, const Interval& b) {
  return a.high < b.low || (a.high == b.low && (a.excludes_high || b.excludes_low));
}

const Subschemas& first_item(const Shape& array) {
  return array.first_items.empty() ? array.other_items : array.first_items[0];
}

/// An object is generated without the keys that its schema does not ask for.
Subschemas generated_member(const Shape& object, const std::string& key) {
  const bool may_have = object.has_free_keys() || std::ranges::count(object.properties, key, &Property::name) > 0;
  return may_have ? schemas_of_member(object, key) : no_value();
}

Property& member_of(Shape& object, const std::string& key) {
  const auto found = std::ranges::find(object.properties, key, &Property::name);
  return found != object.properties.end() ? *found : object.properties.emplace_back(Property{key});
}

/// Whether every value of one kind fits the shape.
bool takes_all(const Shape& shape, Types kind) {
  if ((kind & (kNull | kTrue | kFalse)) != 0) return true;
  if (shape.literals || (shape.types & kind) != kind) return false;
  if ((kind & kNumber) != 0) return shape.interval == Interval();
  if (kind == kString) return shape.length == Count() && shape.patterns.empty();
  if (kind == kArray) return shape.item_count == Count() && shape.first_items.empty() && shape.other_items.empty();
  return shape.properties.empty() && shape.key_rules.empty();
}

/// Adds the parts of `ours` whose count is below or above `theirs`.
void keep_outside(const Shape& ours, Count Shape::* count, Count theirs, std::vector<Shape>& rest) {
  if ((ours.*count).min < theirs.min) (rest.emplace_back(ours).*count).max = theirs.min - 1;
  if ((ours.*count).max > theirs.max) (rest.emplace_back(ours).*count).min = theirs.max + 1;
}

void keep_outside(const Shape& ours, const Interval& theirs, std::vector<Shape>& rest) {
  const Interval& own = ours.interval;
  if (own.low < theirs.low)
    rest.emplace_back(ours).interval = {own.low, theirs.low, own.excludes_low, !theirs.excludes_low};
  if (own.high > theirs.high) {
    rest.emplace_back(ours).interval = {theirs.high, own.high, !theirs.excludes_high, own.excludes_high};
  }
}

}  // namespace

void Exclusion::add(Shape shape, const Subschemas& rivals) {
  if (shape.types == 0) return;
  Shapes pieces{std::move(shape)};
  for (const nlohmann::ordered_json* rival : rivals) {
    for (const Shape& theirs : shapes_of({rival})) {
      Shapes rest;
      for (Shape& piece : pieces) {
        if (overlap(piece, theirs, 0) == 0) {
          rest.push_back(std::move(piece));
        } else {
          subtract(piece, theirs, rest);
        }
      }
      rest.resize(std::min(rest.size(), kMaxPieces));
      pieces = std::move(rest);
    }
  }
  std::ranges::move(pieces, std::back_inserter(kept_));
}

std::vector<Shape> Exclusion::finish() {
  for (const Shape& shape : kept_) doubtful_ &= ~shape.types;
  if (doubtful_ != 0) refuse_keyword("oneOf", R"( where its branches cannot be told apart ("anyOf" can))");
  return std::move(kept_);
}

const Exclusion::Shapes& Exclusion::shapes_of(const Subschemas& subschemas) {
  if (const auto known = known_.find(subschemas); known != known_.end()) return known->second;
  return known_[subschemas] = schema_.wide_shapes(subschemas);
}

Types Exclusion::overlap(const Shape& ours, const Shape& theirs, int depth) {
  schema_.spend(1);
  const Types common = ours.types & theirs.types;
  if (common != 0 && (ours.literals || theirs.literals)) {
    const auto& [listed, other] = ours.literals ? std::tie(*ours.literals, theirs) : std::tie(*theirs.literals, ours);
    Types shared = 0;
    for (const Literal& literal : listed) shared |= may_fit(literal, other) ? literal.type : 0;
    return shared;
  }
  Types apart = 0;
  if (ends_before(ours.interval, theirs.interval) || ends_before(theirs.interval, ours.interval)) apart |= kNumber;
  if ((common & kString) != 0 && strings_differ(ours, theirs)) apart |= kString;
  if ((common & kObject) != 0 && objects_differ(ours, theirs, depth)) apart |= kObject;
  if (counts_differ(ours.item_count, theirs.item_count)) apart |= kArray;
  const bool has_item = (common & kArray) != 0 && (ours.item_count.min > 0 || theirs.item_count.min > 0);
  if (has_item && are_disjoint(first_item(ours), first_item(theirs), depth)) apart |= kArray;
  return common & ~apart;
}

bool Exclusion::are_disjoint(const Subschemas& ours, const Subschemas& theirs, int depth) {
  return depth < kMaxDepth && std::ranges::all_of(
                                  shapes_of(ours),
                                  [&](const Shape& own) {
                                    return std::ranges::all_of(shapes_of(theirs), [&](const Shape& other) {
                                      return overlap(own, other, depth + 1) == 0;
                                    });
                                  });
}

bool Exclusion::strings_differ(const Shape& ours, const Shape& theirs) {
  if (counts_differ(ours.length, theirs.length)) return true;
  if (ours.patterns.empty() || theirs.patterns.empty()) return false;
  const Nfa* const both[] = {&schema_.nfas().of(ours.patterns[0]), &schema_.nfas().of(theirs.patterns[0])};
  schema_.spend(16 * (both[0]->states.size() + both[1]->states.size()));
  return !classify(both, {{0, kLastCharacter}}).contains({true, true});
}

bool Exclusion::objects_differ(const Shape& ours, const Shape& theirs, int depth) {
  const auto tells_apart = [&](const Property& property) {
    return property.is_required &&
           are_disjoint(generated_member(ours, property.name), schemas_of_member(theirs, property.name), depth);
  };
  return std::ranges::any_of(ours.properties, tells_apart) || std::ranges::any_of(theirs.properties, tells_apart);
}

bool Exclusion::may_fit(const Literal& literal, const Shape& shape) {
  if ((literal.type & shape.types) == 0) return false;
  if ((literal.type & (kArray | kObject)) != 0) return true;
  if (!shape.literals) return is_within_bounds(nlohmann::ordered_json::parse(literal.json), shape, schema_.nfas());
  schema_.spend(shape.literals->size() / 16);
  return std::ranges::count(*shape.literals, literal.json, &Literal::json) > 0;
}

void Exclusion::subtract(const Shape& ours, const Shape& theirs, Shapes& rest) {
  schema_.spend(4 + ours.properties.size());
  Shape part = ours;
  if (part.literals) {
    std::erase_if(*part.literals, [&](const Literal& literal) { return may_fit(literal, theirs); });
    part.types = 0;
    for (const Literal& literal : *part.literals) part.types |= literal.type;
    if (part.types != 0) rest.push_back(std::move(part));
    return;
  }
  Types shared = overlap(ours, theirs, 0);
  // Fractions cannot be generated apart from integers.
  if ((shared & kNumber) != 0) shared |= ours.types & kNumber;
  if ((ours.types & ~shared) != 0) rest.emplace_back(ours).types &= ~shared;
  for (const Types kind : {kNumber, kString, kArray, kObject}) {
    part.types = shared & kind;
    if (part.types == 0 || takes_all(theirs, part.types)) continue;
    doubtful_ |= part.types;
    if (kind == kNumber) keep_outside(part, theirs.interval, rest);
    if (kind == kString) keep_outside(part, &Shape::length, theirs.length, rest);
    if (kind == kObject && !theirs.literals) subtract_objects(part, theirs, rest);
    if (kind != kArray) continue;
    if (are_disjoint(first_item(part), first_item(theirs), 0)) {
      rest.emplace_back(part).item_count.min = 1;
    } else {
      keep_outside(part, &Shape::item_count, theirs.item_count, rest);
    }
  }
}

/// An object misses a schema by lacking a key that it requires, or by having one with a value that it does not allow.
void Exclusion::subtract_objects(const Shape& ours, const Shape& theirs, Shapes& rest) {
  for (const Property& property : theirs.properties) {
    if (!property.is_required) continue;
    Shape without = ours;
    Property& member = member_of(without, property.name);
    member.value = no_value();
    if (!member.is_required) rest.push_back(std::move(without));
  }
  for (const Property& property : ours.properties) {
    if (shapes_of(property.value).empty()) continue;
    if (!are_disjoint(property.value, schemas_of_member(theirs, property.name), 0)) continue;
    member_of(rest.emplace_back(ours), property.name).is_required = true;
  }
}

}  // namespace moraine::text
