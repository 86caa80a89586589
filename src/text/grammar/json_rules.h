#pragma once

#include <map>
#include <string>
#include <vector>

#include "text/grammar/number_rules.h"
#include "text/grammar/schema.h"

namespace moraine::text {

/// Turns schemas into rules for the JSON that fits them. White space is limited, and an object has only the properties
/// that its schema lists or has patterns for.
class JsonRules {
 public:
  /// Optional properties may stand anywhere in either case.
  enum class Order { kAny, kRequiredAsListed };

  /// Keys that an object may have beyond those that it lists, and what their values must fit.
  struct FreeKeys {
    Rule keys;  ///< Without quotes.
    Subschemas value;
  };

  /// No string will contain any of the `avoided` words, all of which start with `<`.
  /// `marks_strings` asks for the notation of `CallLayout::kMarked`, whose mark must be among them.
  JsonRules(Grammar& grammar, std::vector<std::string> avoided, Order order, bool marks_strings = false);

  /// The values of one shape of `schema` that are among `types`.
  Rule value(Schema& schema, const Shape& shape, Types types = kAnyType);
  /// Lets the rules of other schemas follow after a failure.
  void forget_unfinished() { undefined_.clear(); }
  Rule any_value() const { return any_value_; }
  Rule any_object() const { return any_object_; }
  /// The strings of a shape without quotes or escapes, such that `read_raw_value` with `types` gives them back.
  Rule raw_string(Schema& schema, const Shape& shape, Types types);
  Rule any_raw_string() { return grammar_.text(raw_character_, {}, avoided_); }
  /// With `Spelling::kRaw` they can stand in a tag.
  std::vector<FreeKeys> free_keys(const Schema& schema, const Shape& object, Spelling spelling);
  /// Room between tokens of JSON: nothing, a space, or a new line with its indentation.
  Rule space() const { return space_; }
  /// The colon after a key.
  Rule colon() const { return colon_; }
  Rule comma() const { return comma_; }

 private:
  Rule reference(const Subschemas& subschemas);
  Rule shape_rule(Schema& schema, const Shape& shape, Types types);
  Rule scalar_rule(const Interval& interval, Types types);
  Rule string_rule(Schema& schema, const Shape& shape);
  /// Nothing if the shape has no pattern, or only such as are left free.
  std::optional<Rule> pattern_rule(Schema& schema, const Shape& shape, Spelling spelling, const Characters& misleading);
  Rule array_rule(const Shape& shape);
  Rule object_rule(const Schema& schema, const Shape& shape);
  Rule key_rule(const std::string& name);
  Rule list(Rule item);
  Rule enclose(std::string_view brackets, Rule inside, bool may_be_empty);
  bool is_avoided(std::string_view text) const;

  Grammar& grammar_;
  std::vector<std::string> avoided_;
  Order order_;
  Spelling spelling_;  ///< Of strings.
  NumberRules numbers_;
  Rule space_, colon_, comma_, quote_, quoted_character_, raw_character_, any_text_, any_string_, any_value_,
      any_object_;
  std::map<Subschemas, Rule> references_;  ///< Its keys point into the schemas, which must outlive this object.
  std::vector<Subschemas> undefined_;
};

}  // namespace moraine::text
