#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <span>
#include <vector>

#include "models/architecture.h"

namespace moraine::models {

/// Reads scattered rows of a tensor that is far too large to load. They come through the system's cache of the file,
/// which keeps the popular ones for as long as nothing else wants the memory.
class Table {
 public:
  /// Each token has `token_rows` rows, whose values are multiplied by `scale`.
  Table(Loader& loader, const gguf::Tensor& tensor, int token_rows, float scale);

  /// Starts to read `rows`, in the place of those before, and then has the system fetch `upcoming`.
  void request(std::vector<uint64_t> rows, std::vector<uint64_t> upcoming);
  /// Fills `out` with the requested rows, which cross to the device as they are stored. The pass throws `Error` if they
  /// cannot be read.
  void take(const Pass& pass, compute::Operand out);

 private:
  void expect(std::span<const uint64_t> rows) const;
  void read(size_t index);
  void read_batch(size_t first, size_t end);

  const platform::InputFile& file_;
  const gguf::Tensor& tensor_;
  int token_rows_;
  float scale_;
  size_t row_bytes_;
  compute::Rows staging_;
  std::vector<uint64_t> rows_;
  std::vector<std::byte> bytes_;
  std::future<void> reading_;
  std::future<void> foreseeing_;
};

}  // namespace moraine::models
