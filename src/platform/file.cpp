#include "platform/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/units.h"

namespace moraine::platform {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("Cannot {} {}: {}.", action, path.string(), cause);
}

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

Handle open_file(const fs::path& path, int flags) {
  constexpr mode_t kReadAndWrite = 0666;
  const int descriptor = uninterrupted([&] { return open(path.c_str(), flags | O_CLOEXEC, kReadAndWrite); });
  if (descriptor < 0) fail_to((flags & O_CREAT) != 0 ? "create" : "open", path);
  return Handle(descriptor);
}

struct stat status_of(const Handle& handle, const fs::path& path) {
  struct stat status{};
  if (fstat(handle.get(), &status) != 0) fail_to("examine", path);
  return status;
}

FileVersion version_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/// A file system without locks counts as uncontended.
bool try_lock(const Handle& handle) { return flock(handle.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

bool is_named(const Handle& handle, const fs::path& path) {
  struct stat named{};
  return stat(path.c_str(), &named) == 0 && named.st_ino == status_of(handle, path).st_ino;
}

}  // namespace

Handle& Handle::operator=(Handle&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Handle::~Handle() {
  if (descriptor_ >= 0) close(descriptor_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(fs::path path) : path_(std::move(path)), handle_(open_file(path_, O_RDONLY | O_NONBLOCK)) {
  const struct stat status = status_of(handle_, path_);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file.", path_.string());
  version_ = version_of(status);
}

void InputFile::check_unchanged() const {
  const FileVersion held = version_of(status_of(handle_, path_));
  struct stat named{};
  if (held.size != version_.size || held.modified != version_.modified ||
      (stat(path_.c_str(), &named) == 0 && version_of(named) != version_)) {
    fail<FileChanged>("{} has changed since it was opened, so the model must be loaded anew.", path_.string());
  }
}

void InputFile::read(uint64_t offset, std::span<std::byte> to) const {
  ++*reads_;
  while (!to.empty()) {
    const ssize_t count = uninterrupted([&] { return pread(handle_.get(), to.data(), to.size(), offset); });
    if (count < 0) fail_to("read", path_);
    if (count == 0) fail("{} has shrunk since it was opened. Is another program rewriting it?", path_.string());
    offset += count;
    to = to.subspan(count);
  }
}

void InputFile::expect(uint64_t offset, uint64_t bytes) const {
  posix_fadvise(handle_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_WILLNEED);
}

PendingFile::PendingFile(fs::path path, Remains remains) : path_(std::move(path)), remains_(remains) {
  std::error_code unknown;
  if (fs::exists(path_, unknown) && !fs::is_regular_file(path_, unknown)) {
    fail("Cannot write {}: it exists and is not a regular file.", path_.string());
  }
  const fs::path partial = partial_path(path_);
  handle_ = open_file(partial, O_WRONLY | O_CREAT | O_NOFOLLOW);
  // The name is checked because the last holder may have committed the file between our opening and locking it.
  if (!try_lock(handle_) || !is_named(handle_, partial)) fail("Another process is writing {}.", path_.string());
  if (remains == Remains::kDiscard) resize(0);
}

PendingFile::~PendingFile() {
  if (!committed_ && remains_ == Remains::kDiscard) unlink(partial_path(path_).c_str());
}

fs::path PendingFile::partial_path(const fs::path& path) { return fs::path(path) += ".partial"; }

uint64_t PendingFile::size() const { return status_of(handle_, path_).st_size; }

void PendingFile::resize(uint64_t bytes) {
  if (uninterrupted([&] { return ftruncate(handle_.get(), bytes); }) != 0) fail_to("resize", path_);
}

void PendingFile::write(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted([&] { return pwrite(handle_.get(), bytes.data(), bytes.size(), offset); });
    if (count < 0) fail_to("write", path_);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void PendingFile::commit() {
  if (fdatasync(handle_.get()) != 0 || rename(partial_path(path_).c_str(), path_.c_str()) != 0) fail_to("write", path_);
  committed_ = true;
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& before_waiting)
    : handle_(open_file(path, O_RDWR | O_CREAT)) {
  if (try_lock(handle_)) return;
  before_waiting();
  if (uninterrupted([&] { return flock(handle_.get(), LOCK_EX); }) != 0) fail_to("lock", path);
}

std::string read_file(const fs::path& path, uint64_t limit) {
  const Handle handle = open_file(path, O_RDONLY);
  const auto check_size = [&](uint64_t size) {
    if (size > limit) fail("{} is larger than the limit of {}.", path.string(), format_size(limit));
  };
  check_size(status_of(handle, path).st_size);
  std::string content;
  std::array<char, 64 * kKiB> buffer;
  while (const ssize_t count = uninterrupted([&] { return ::read(handle.get(), buffer.data(), buffer.size()); })) {
    if (count < 0) fail_to("read", path);
    check_size(content.size() + count);
    content.append(buffer.data(), count);
  }
  return content;
}

void write_file(const fs::path& path, std::string_view content) {
  PendingFile file(path);
  file.write(0, std::as_bytes(std::span(content)));
  file.commit();
}

void require_space(const fs::path& folder, uint64_t bytes) {
  const fs::path place = folder.empty() ? "." : folder;
  std::error_code unknown;
  const fs::space_info disk = fs::space(place, unknown);
  // Some network file systems report no capacity at all; a write will tell.
  if (unknown || disk.capacity == 0 || disk.available >= bytes) return;
  fail("{} is needed in {}, but only {} is free. Make room or choose a folder on another disk.", format_size(bytes),
       place.string(), format_size(disk.available));
}

}  // namespace moraine::platform
