#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "text/grammar/nfa.h"
#include "text/grammar/shape.h"

namespace moraine::text {

/// Merges what the keywords of some schema objects say about a value itself, leaving `$ref` and the choices aside.
Shape merge_keywords(const Subschemas& objects, Nfas& nfas, Unenforced unenforced);

/// Whether a number lies in the shape's interval, or a string has its length and patterns. True of other values.
bool is_within_bounds(const nlohmann::ordered_json& value, const Shape& shape, Nfas& nfas);

/// What the value of a key must fit, if the object has it.
Subschemas schemas_of_member(const Shape& object, std::string_view key);
/// The same for an unlisted key. `matches` says which of the patterns of the object's `key_rules` it fits, in order.
Subschemas schemas_of_member(const Shape& object, const Verdicts& matches);

/// Names the keyword; `where` may add the circumstances.
[[noreturn]] void refuse_keyword(std::string_view keyword, std::string_view where = "");

/// Runs `step`, whose refusal counts only with `Unenforced::kRefuse`.
void enforce(Unenforced unenforced, auto step) {
  try {
    step();
  } catch (const Error&) {
    if (unenforced == Unenforced::kRefuse) throw;
  }
}

}  // namespace moraine::text
