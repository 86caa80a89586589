#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moraine::gguf {

/// Bytes to parse.
struct Source {
  /// The size of a file of which only the start is known.
  static constexpr uint64_t kEndless = uint64_t{1} << 60;

  std::string name;  ///< For messages.
  uint64_t size = 0;
  std::function<void(uint64_t offset, std::span<std::byte> to)> read;
};

/// Reads a header from its start. Nothing is allocated for a length until the file is known to be that long.
class Cursor {
 public:
  explicit Cursor(const Source& source) : source_(source) {}

  const std::string& name() const { return source_.name; }
  uint64_t position() const { return position_; }

  template <class T>
  T number() {
    T value;
    copy(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// Reads a count of `things`, each of at least `bytes_each` bytes, and checks that they can follow.
  uint64_t count(std::string_view things, uint64_t bytes_each, uint64_t most);
  std::string string(uint64_t longest);
  void copy(std::span<std::byte> to);

  [[noreturn]] void damaged(std::string_view fault) const;

 private:
  void require(uint64_t bytes) const;

  const Source& source_;
  uint64_t position_ = 0;
  std::vector<std::byte> buffer_;
  std::span<const std::byte> unread_;
};

}  // namespace moraine::gguf
