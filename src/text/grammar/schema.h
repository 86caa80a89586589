#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/nfa.h"
#include "text/grammar/references.h"
#include "text/grammar/shape.h"

namespace moraine::text {

/// A JSON Schema. Its parts are checked as they are reached. With `Unenforced::kRefuse`, any method fails for one that
/// is malformed or beyond a limit. Otherwise none fails, and such a part allows any value.
class Schema {
 public:
  Schema(std::string_view text, Unenforced unenforced);
  Schema(const Schema&) = delete;

  Subschemas root() const { return {root_.get()}; }
  /// A value fits if it has any of these shapes. They point into the schema.
  std::vector<Shape> shapes(const Subschemas& subschemas);

  Unenforced unenforced() const { return unenforced_; }
  Nfas& nfas() { return nfas_; }

 private:
  friend class Exclusion;
  using Json = nlohmann::ordered_json;

  /// One way through the choices: the value fits all of `objects`, and none of the other branches of a `oneOf`.
  struct Alternative {
    Subschemas objects;
    Subschemas rivals;
  };
  using Alternatives = std::vector<Alternative>;

  /// The shapes with each `oneOf` read as `anyOf`, which hold at least the values that fit.
  std::vector<Shape> wide_shapes(const Subschemas& subschemas);
  std::vector<Shape> exact_shapes(const Subschemas& subschemas);
  Shape merge(const Subschemas& objects);
  Alternatives expand(const Subschemas& subschemas);
  Alternatives expand(const Json& schema, size_t depth);
  Alternatives expand_choice(const Json& branches, bool is_exclusive, size_t depth);
  Alternatives combine(const Alternatives& left, const Alternatives& right);
  void spend(size_t steps);

  std::shared_ptr<const Json> root_;
  References references_;
  Nfas nfas_;
  Unenforced unenforced_;
  size_t steps_left_;
  size_t reserve_;  ///< Steps for the other parts, after one has used up its own.
};

}  // namespace moraine::text
