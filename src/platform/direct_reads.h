#pragma once

#include <memory>
#include <span>

#include "platform/file.h"

/// What disk_reader.h needs from each operating system: reads past the page cache.
namespace moraine::platform::native {

/// The offset, the size and the address of such a read are multiples of this.
inline constexpr size_t kBlock = 4096;

struct DirectRead {
  int descriptor = -1;  ///< From `open_direct`. Without one, the read is skipped.
  uint64_t offset = 0;
  std::span<std::byte> buffer;
  int64_t result = -1;  ///< The bytes that came.
};

/// An empty handle if the file system refuses.
Handle open_direct(const std::filesystem::path& path);

/// The same for all files of one file system. 0 if it is not known.
uint64_t volume_of(const std::filesystem::path& path);

/// The bytes that came, or a negative number.
int64_t read_now(const DirectRead& read);

/// One thread's means of having several reads under way.
class ReadBatch {
 public:
  /// Null if the system refuses.
  static std::unique_ptr<ReadBatch> create(size_t depth);

  virtual ~ReadBatch() = default;
  /// Waits for all of them. False if it is unfit for more.
  virtual bool read(std::span<DirectRead> reads) = 0;
};

}  // namespace moraine::platform::native
