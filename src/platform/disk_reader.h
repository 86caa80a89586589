#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/units.h"
#include "platform/direct_reads.h"
#include "platform/file.h"

namespace moraine::platform {

/// A file that is also open for reads past the page cache, where its file system allows those.
class DirectFile {
 public:
  /// `file` must outlive it. Without `is_wanted`, every read goes through the page cache.
  DirectFile(const InputFile& file, bool is_wanted);

  const InputFile& buffered() const { return *file_; }
  bool is_direct() const { return direct_.get() >= 0; }
  int descriptor() const { return direct_.get(); }
  uint64_t volume() const { return volume_; }

 private:
  const InputFile* file_;
  uint64_t volume_;
  Handle direct_;
};

/// Any bytes of a file, to any address.
struct DiskRead {
  const DirectFile* file;
  uint64_t offset;
  std::span<std::byte> to;
};

/// One thread's means of reading. Tensors lie at offsets that direct reads do not allow, so whole blocks are read into
/// a buffer of its own and copied from there.
class DiskReader {
 public:
  static constexpr size_t kMostBytes = 1 * kMiB;
  static constexpr size_t kRingDepth = 4;

  /// With `tries_ring`, it uses io_uring or overlapped reads, if the system allows it.
  explicit DiskReader(bool tries_ring);

  /// How many reads it can have under way at once.
  size_t depth() const { return ring_ ? kRingDepth : 1; }
  /// Does up to `depth()` reads of up to `kMostBytes` each. Throws `Error`, naming the file and the cause.
  void read(std::span<const DiskRead> reads);

 private:
  std::shared_ptr<std::byte> buffers_;
  std::unique_ptr<native::ReadBatch> ring_;
};

}  // namespace moraine::platform
