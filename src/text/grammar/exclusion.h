#pragma once

#include <map>
#include <vector>

#include "text/grammar/schema.h"

namespace moraine::text {

/// Enforces `oneOf` by narrowing each branch until nothing that is generated for it fits another. What cannot be shown
/// to miss the others is left out.
class Exclusion {
 public:
  explicit Exclusion(Schema& schema) : schema_(schema) {}

  /// Keeps those values of `shape` that fit none of `rivals`.
  void add(Shape shape, const Subschemas& rivals);
  /// Fails if a whole type of value had to be left out although some of its values may be valid.
  std::vector<Shape> finish();

 private:
  using Shapes = std::vector<Shape>;

  const Shapes& shapes_of(const Subschemas& subschemas);
  /// The kinds of value, such as numbers, of which `ours` generates some that may fit `theirs`.
  Types overlap(const Shape& ours, const Shape& theirs, int depth);
  bool are_disjoint(const Subschemas& ours, const Subschemas& theirs, int depth);
  bool strings_differ(const Shape& ours, const Shape& theirs);
  bool objects_differ(const Shape& ours, const Shape& theirs, int depth);
  bool may_fit(const Literal& literal, const Shape& shape);

  /// These add to `rest` the parts of `ours` that miss `theirs`.
  void subtract(const Shape& ours, const Shape& theirs, Shapes& rest);
  void subtract_objects(const Shape& ours, const Shape& theirs, Shapes& rest);

  Schema& schema_;
  std::map<Subschemas, Shapes> known_;
  Shapes kept_;
  Types doubtful_ = 0;
};

}  // namespace moraine::text
