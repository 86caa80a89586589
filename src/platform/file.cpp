#include "platform/file.h"

#include <array>
#include <system_error>

#include "base/error.h"
#include "base/units.h"
#include "platform/file_time.h"
#include "platform/native_file.h"

namespace moraine::platform {

namespace fs = std::filesystem;

Handle& Handle::operator=(Handle&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

InputFile::InputFile(fs::path path) : path_(std::move(path)), handle_(native::open_to_read(path_)) {
  if (!native::is_regular(handle_, path_)) fail("{} is not a regular file.", path_.string());
  version_ = native::version_of(handle_, path_);
}

void InputFile::check_unchanged() const {
  const FileVersion held = native::version_of(handle_, path_);
  if (held.size != version_.size || held.modified != version_.modified ||
      native::version_named(path_).value_or(version_) != version_) {
    fail<FileChanged>("{} has changed since it was opened, so the model must be loaded anew.", path_.string());
  }
}

void InputFile::read(uint64_t offset, std::span<std::byte> to) const {
  ++*reads_;
  while (!to.empty()) {
    const size_t count = native::read_at(handle_, offset, to, path_);
    if (count == 0) fail("{} has shrunk since it was opened. Is another program rewriting it?", path_.string());
    offset += count;
    to = to.subspan(count);
  }
}

PendingFile::PendingFile(fs::path path, Remains remains)
    : path_(std::move(path)), partial_(partial_path(path_)), remains_(remains) {
  std::error_code unknown;
  if (fs::exists(path_, unknown) && !fs::is_regular_file(path_, unknown)) {
    fail("Cannot write {}: it exists and is not a regular file.", path_.string());
  }
  std::optional<Handle> handle = native::open_to_write(partial_);
  if (!handle) fail("Another process is writing {}.", path_.string());
  handle_ = std::move(*handle);
  if (remains == Remains::kDiscard) resize(0);
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  if (!committed_ && remains_ == Remains::kDiscard) fs::remove(partial_, ignored);
}

fs::path PendingFile::partial_path(const fs::path& path) { return fs::path(path) += ".partial"; }

uint64_t PendingFile::size() const { return native::version_of(handle_, path_).size; }

void PendingFile::resize(uint64_t bytes) { native::resize(handle_, bytes, path_); }

void PendingFile::write(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t count = native::write_at(handle_, offset, bytes, path_);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void PendingFile::commit() {
  native::publish(handle_, partial_, path_);
  committed_ = true;
  handle_ = Handle();  // Windows keeps other programs from a file that is open for writing.
}

std::string read_file(const fs::path& path, uint64_t limit) {
  const Handle handle = native::open_stream(path);
  const auto check_size = [&](uint64_t size) {
    if (size > limit) fail("{} is larger than the limit of {}.", path.string(), format_size(limit));
  };
  if (native::is_regular(handle, path)) check_size(native::version_of(handle, path).size);
  std::string content;
  std::array<char, 64 * kKiB> buffer;
  while (const size_t count = native::read_next(handle, buffer, path)) {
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

int64_t modified_time(const fs::path& path) { return native::version_named(path).value_or(FileVersion{}).modified; }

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
