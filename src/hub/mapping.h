#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "gguf/metadata.h"
#include "hub/checkpoint.h"

namespace moraine::hub {

/// Consecutive values of a stored tensor.
struct SourceRange {
  const StoredTensor* source;
  uint64_t first;
  uint64_t count;
};

/// How to make one tensor of the GGUF file.
struct TensorRecipe {
  std::string name;
  std::vector<uint64_t> dims;
  std::vector<SourceRange> runs{};  ///< Multiples of 32 values or whole rows, in the order of the result.
  float (*transform)(float) = nullptr;
  std::vector<float> values{};  ///< In place of runs, for a tensor that is computed.

  TensorRecipe& add_rows(const StoredTensor& source, uint64_t first, uint64_t count);
};

/// What a conversion will write, and from which stored values.
class Mapping {
 public:
  Mapping(const Checkpoint& checkpoint, std::string architecture);

  gguf::Metadata metadata;
  std::vector<TensorRecipe> recipes;

  /// Sets a key of the architecture.
  void set(const std::string& key, gguf::Value value);

  bool has(const std::string& source) const { return checkpoint_.tensors().contains(source); }
  /// Throws `Error` unless the tensor exists and has these dimensions, apart from ones of 1.
  const StoredTensor& take(const std::string& source, const std::vector<uint64_t>& dims);
  /// Likewise, but any shape with so many values serves.
  const StoredTensor& take_values(const std::string& source, uint64_t count);
  const std::vector<uint64_t>& take_integers(const std::string& source, uint64_t count);
  /// For a matrix whose height the settings do not give.
  uint64_t rows_of(const std::string& source) const;

  /// The reference holds until the next recipe is added.
  TensorRecipe& add(std::string name, std::vector<uint64_t> dims);
  TensorRecipe& copy(std::string name, const std::string& source, const std::vector<uint64_t>& dims);

  /// For the tensors of a part on which the logits do not depend.
  void leave_out(std::string_view prefix);
  /// Throws `Error` for a tensor that was not taken, since the model would compute something else without it.
  void check_all_taken() const;
  /// Likewise for a vision tower, which the text model does without.
  void check_tower_taken() const;

 private:
  void check_taken(const std::string& name) const;
  const StoredTensor& stored(const std::string& source) const;

  const Checkpoint& checkpoint_;
  std::string architecture_;
  std::set<std::string> taken_;
};

}  // namespace moraine::hub
