#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <span>
#include <vector>

#include "gguf/reader.h"

namespace moraine::models {

/// Reads scattered rows of a tensor that is far too large to load. They come through the system's cache of the file,
/// which keeps the popular ones for as long as nothing else wants the memory.
class Table {
 public:
  /// `file` and `tensor` must outlive it. Decoded values are multiplied by `scale`.
  Table(const gguf::Reader& file, const gguf::Tensor& tensor, float scale);

  /// Starts to read `rows`, in the place of those before, and then has the system fetch `upcoming`.
  void request(std::vector<uint64_t> rows, std::vector<uint64_t> upcoming);
  /// Waits for the requested rows, and decodes those from `first` on. Throws `Error` if they cannot be read.
  void decode(size_t first, std::span<float> to);

 private:
  void expect(std::span<const uint64_t> rows) const;
  void read(size_t first, size_t count);

  const platform::InputFile& file_;
  const gguf::Tensor& tensor_;
  float scale_;
  size_t row_bytes_;
  std::vector<uint64_t> rows_;
  std::vector<std::byte> bytes_;
  std::future<void> reading_;
  std::future<void> foreseeing_;
};

}  // namespace moraine::models
