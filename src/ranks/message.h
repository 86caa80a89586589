#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace moraine::ranks {

/// Specialise it for a struct that is not trivially copyable. `of(value)` ties all its fields.
template <class T>
struct Fields;

/// Values as bytes, taken out in the order in which they were put in. All ranks run one build, so a trivially copyable
/// value goes as it lies in memory. A span is taken out as a vector.
class Message {
 public:
  template <class... Values>
  static Message of(const Values&... values) {
    Message message;
    message.add(values...);
    return message;
  }

  template <class... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }

  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }

  std::vector<std::byte>& bytes() { return bytes_; }
  const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  template <class T>
  static constexpr bool kIsList = requires(T list) {
    list.size();
    list.data();
  } && !requires { std::tuple_size<T>::value; };

  template <class T>
  void put(const T& value) {
    if constexpr (kIsList<T>) {
      put(uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      const size_t end = bytes_.size();
      bytes_.resize(end + sizeof(T));
      std::memcpy(bytes_.data() + end, static_cast<const void*>(&value), sizeof(T));
    } else {
      std::apply([this](const auto&... fields) { (this->put(fields), ...); }, Fields<T>::of(value));
    }
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class Key, class T>
  void put(const std::map<Key, T>& map) {
    put(uint64_t{map.size()});
    for (const auto& [key, value] : map) {
      put(key);
      put(value);
    }
  }

  template <class T>
  void read(T& value) {
    if constexpr (kIsList<T>) {
      const auto count = take<uint64_t>();
      require(count);
      value.resize(count);
      for (auto& item : value) read(item);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      require(sizeof(T));
      std::memcpy(static_cast<void*>(&value), bytes_.data() + taken_, sizeof(T));
      taken_ += sizeof(T);
    } else {
      std::apply([this](auto&... fields) { (this->read(fields), ...); }, Fields<T>::of(value));
    }
  }
  template <class T>
  void read(std::optional<T>& value) {
    value = take<bool>() ? std::optional(take<T>()) : std::nullopt;
  }
  template <class Key, class T>
  void read(std::map<Key, T>& map) {
    for (auto left = take<uint64_t>(); left > 0; --left) {
      const auto key = take<Key>();
      read(map[key]);
    }
  }

  void require(uint64_t bytes) const {
    if (bytes > bytes_.size() - taken_) fail("A message from another rank is cut short.");
  }

  std::vector<std::byte> bytes_;
  size_t taken_ = 0;
};

}  // namespace moraine::ranks
