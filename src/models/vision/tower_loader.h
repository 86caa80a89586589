#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "compute/gpu.h"
#include "gguf/reader.h"
#include "models/keys.h"

namespace moraine::models {

/// Weights in RAM that a GPU takes in one transfer. They are addressed by offsets, which hold for every copy.
struct Segment {
  compute::Buffer memory;
  size_t bytes = 0;
};

struct FloatsAt {
  size_t offset = 0;

  const float* in(const std::byte* segment) const { return reinterpret_cast<const float*>(segment + offset); }
};

struct MatrixAt {
  size_t offset = 0;
  quant::Type type{};
  int columns = 0;
  int rows = 0;

  compute::Matrix in(const std::byte* segment) const { return {segment + offset, type, columns, rows}; }
};

/// Hands a tower its weights from an mmproj file, after checking each shape, and packs them into segments. Like
/// `Loader`, it also serves to check a header without reading any weights.
class TowerLoader {
 public:
  /// Both files must outlive it. `gpu` is as for `Tower::load`.
  TowerLoader(const gguf::Reader& model, const gguf::Reader& mmproj, bool reads_weights, compute::Gpu* gpu);

  const Keys& keys() const { return keys_; }
  const Keys& model_keys() const { return model_keys_; }
  /// The model's token, by its spelling in the file's vocabulary. Throws `Error` if there is none.
  int token(std::string_view spelling) const;

  bool has(const std::string& name) const { return file_.find(name) != nullptr; }
  /// A tensor's length along an axis, for sizes that no key gives.
  int length_of(const std::string& name, int axis) const;

  /// `rows` rows of `columns` values, however the file splits a row into axes. They are zero unless weights are read.
  std::vector<float> host_floats(const std::string& name, int columns, int rows = 1);

  // These add to the present segment.

  FloatsAt add(std::span<const float> values);
  /// Matrices of the same shape, as one. Zeros fill the columns up to whole groups, as tensor cores need them, and the
  /// rows up to `total_rows`.
  MatrixAt matrix(std::span<const std::string> names, int columns, int rows, int total_rows);
  MatrixAt matrix(std::span<const float> values, int columns);
  /// Begins a new one.
  Segment end_segment();

  /// Of all segments.
  uint64_t bytes() const { return bytes_; }
  void require_all_used() const;

 private:
  const gguf::Tensor& claim(const std::string& name, int columns, int rows);
  size_t extend(size_t bytes);
  void copy_rows(std::span<const std::byte> from, size_t row_bytes, const MatrixAt& to, int first_row);

  const gguf::Reader& model_;
  const gguf::Reader& file_;
  Keys model_keys_;
  Keys keys_;
  bool reads_weights_;
  compute::Gpu* gpu_;
  std::vector<std::byte> segment_;  ///< Stays empty unless weights are read.
  size_t segment_bytes_ = 0;
  uint64_t bytes_ = 0;
  std::set<const gguf::Tensor*> used_;
};

}  // namespace moraine::models
