#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

/// Files, read and written by position. Every failure is an `Error` that names the file.
namespace moraine::platform {

/// Owns an open file of the operating system.
class Handle {
 public:
  explicit Handle(int descriptor = -1) : descriptor_(descriptor) {}
  Handle(Handle&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Handle& operator=(Handle&& other) noexcept;
  ~Handle();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

/// A file is no longer the one that was opened.
class FileChanged : public Error {
 public:
  using Error::Error;
};

/// Tells a file's contents from those before and after, without reading them.
struct FileVersion {
  uint64_t size = 0;
  int64_t modified = 0;  ///< In nanoseconds. A program can set it.
  int64_t changed = 0;   ///< Only the system sets this one, on a write, a rename or a change of permissions.

  bool operator==(const FileVersion&) const = default;
};

/// A regular file. Threads may read it at once.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// When it was opened.
  const FileVersion& version() const { return version_; }
  uint64_t size() const { return version_.size; }
  /// Throws `FileChanged` if the file has been written to since it was opened, or another has taken its name. If this
  /// returns, all reads so far were of the same contents. A file that was only deleted is unchanged.
  void check_unchanged() const;
  /// How often `read` has been called.
  uint64_t reads() const { return *reads_; }
  /// Fills all of `to`.
  void read(uint64_t offset, std::span<std::byte> to) const;
  /// Has the system start to read bytes that will be asked for soon.
  void expect(uint64_t offset, uint64_t bytes) const;

 private:
  std::filesystem::path path_;
  Handle handle_;
  FileVersion version_;
  std::unique_ptr<std::atomic<uint64_t>> reads_ = std::make_unique<std::atomic<uint64_t>>(0);
};

/// A file that is written as `NAME.partial` and gets its name when it is complete. One process at a time may hold it.
class PendingFile {
 public:
  /// What becomes of the bytes of a file that was never committed.
  enum class Remains { kDiscard, kResume };

  explicit PendingFile(std::filesystem::path path, Remains remains = Remains::kDiscard);
  ~PendingFile();

  static std::filesystem::path partial_path(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const;
  void resize(uint64_t bytes);
  /// Threads may call it at once.
  void write(uint64_t offset, std::span<const std::byte> bytes);
  /// Flushes the file to the disk, then renames it.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  Remains remains_;
  Handle handle_;
  bool committed_ = false;
};

/// Keeps other processes out until it is destroyed or its process ends.
class FileLock {
 public:
  /// Creates `path` if need be. If another process has the lock, calls `before_waiting` and waits.
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting);

 private:
  Handle handle_;
};

/// The whole of a file or pipe. Refuses one of more than `limit` bytes.
std::string read_file(const std::filesystem::path& path, uint64_t limit);

/// Replaces the file in one step.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Throws `Error` unless the disk that holds `folder` has `bytes` free.
void require_space(const std::filesystem::path& folder, uint64_t bytes);

}  // namespace moraine::platform
