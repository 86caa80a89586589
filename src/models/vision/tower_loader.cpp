#include "models/vision/tower_loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "models/matrix_scales.h"
#include "platform/pages.h"
#include "quant/convert.h"

namespace moraine::models {

TowerLoader::TowerLoader(const gguf::Reader& model, const gguf::Reader& mmproj, bool reads_weights, compute::Gpu* gpu)
    : model_(model),
      file_(mmproj),
      model_keys_(model.metadata()),
      keys_(mmproj.metadata()),
      reads_weights_(reads_weights),
      gpu_(gpu) {}

int TowerLoader::token(std::string_view spelling) const {
  const std::vector<std::string>& tokens = model_.metadata().strings("tokenizer.ggml.tokens");
  const auto found = std::ranges::find(tokens, spelling);
  if (found == tokens.end()) fail("The model's vocabulary lacks the token {}.", spelling);
  return static_cast<int>(found - tokens.begin());
}

int TowerLoader::length_of(const std::string& name, int axis) const {
  const uint64_t length = file_.tensor(name).dim(axis);
  if (length < 1 || length > kMaxWidth)
    fail("{} has an axis of {}, but must have from 1 to {}.", name, length, kMaxWidth);
  return static_cast<int>(length);
}

const gguf::Tensor& TowerLoader::claim(const std::string& name, int columns, int rows) {
  const gguf::Tensor& tensor = file_.tensor(name);
  const bool has_rows = rows == 1 || std::cmp_equal(tensor.dims.back(), rows);
  if (!has_rows || std::cmp_not_equal(tensor.values(), int64_t{columns} * rows)) {
    fail("{} has the shape [{}], but the metadata calls for [{}, {}].", name, fmt::join(tensor.dims, ", "), columns,
         rows);
  }
  require_kernels(tensor, tensor.type);
  used_.insert(&tensor);
  return tensor;
}

std::vector<float> TowerLoader::host_floats(const std::string& name, int columns, int rows) {
  const gguf::Tensor& tensor = claim(name, columns, rows);
  std::vector<float> values(tensor.values());
  if (reads_weights_) quant::decode(tensor.type, file_.read(tensor).data(), values);
  return values;
}

FloatsAt TowerLoader::add(std::span<const float> values) {
  const size_t offset = extend(values.size_bytes());
  if (reads_weights_) std::ranges::copy(std::as_bytes(values), &segment_[offset]);
  return {offset};
}

MatrixAt TowerLoader::matrix(std::span<const std::string> names, int columns, int rows, int total_rows) {
  quant::Type type = claim(names[0], columns, rows).type;
  for (const std::string& name : names) {
    if (claim(name, columns, rows).type != type) type = quant::Type::F32;
  }
  const int padded = round_up(columns, quant::kGroupValues);
  const MatrixAt whole = {extend(quant::size_of(type, padded) * total_rows), type, padded, total_rows};
  for (int part = 0; reads_weights_ && part < std::ssize(names); ++part) {
    const gguf::Tensor& tensor = file_.tensor(names[part]);
    if (tensor.type == type) {
      copy_rows(file_.read(tensor), quant::size_of(type, columns), whole, part * rows);
    } else {
      const std::vector<float> values = host_floats(names[part], columns, rows);
      copy_rows(std::as_bytes(std::span(values)), sizeof(float) * columns, whole, part * rows);
    }
  }
  return whole;
}

MatrixAt TowerLoader::matrix(std::span<const float> values, int columns) {
  const int rows = static_cast<int>(values.size() / columns);
  const int padded = round_up(columns, quant::kGroupValues);
  const MatrixAt whole = {extend(sizeof(float) * padded * rows), quant::Type::F32, padded, rows};
  if (reads_weights_) copy_rows(std::as_bytes(values), sizeof(float) * columns, whole, 0);
  return whole;
}

Segment TowerLoader::end_segment() {
  Segment segment = {nullptr, std::exchange(segment_bytes_, 0)};
  bytes_ += segment.bytes;
  if (!reads_weights_) return segment;
  segment.memory = platform::allocate_pages(segment.bytes);
  std::ranges::copy(segment_, segment.memory.get());
  segment_.clear();
  try {
    if (gpu_ != nullptr) segment.memory = gpu_->pin(segment.memory, segment.bytes);
  } catch (const Error& error) {
    log::debug("The rest of the vision tower is not pinned. {}", error.what());
    gpu_ = nullptr;
  }
  return segment;
}

void TowerLoader::require_all_used() const {
  for (const gguf::Tensor& tensor : file_.tensors()) {
    const bool is_for_audio = tensor.name.starts_with("a.") || tensor.name.starts_with("mm.a.");
    if (!used_.contains(&tensor) && !is_for_audio)
      fail("It has the tensor {}, which Moraine's tower does not support.", printable(tensor.name));
  }
}

size_t TowerLoader::extend(size_t bytes) {
  const size_t offset = std::exchange(segment_bytes_, segment_bytes_ + round_up<size_t>(bytes, 256));
  if (reads_weights_) segment_.resize(segment_bytes_);
  return offset;
}

void TowerLoader::copy_rows(std::span<const std::byte> from, size_t row_bytes, const MatrixAt& to, int first_row) {
  const size_t stride = quant::size_of(to.type, to.columns);
  for (size_t row = 0; row < from.size() / row_bytes; ++row)
    std::ranges::copy(from.subspan(row * row_bytes, row_bytes), &segment_[to.offset + (first_row + row) * stride]);
}

}  // namespace moraine::models
