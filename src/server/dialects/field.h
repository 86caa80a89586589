#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/dialects/api_error.h"

namespace moraine::server {

/// A place in a `Document`, which must outlive it. Null counts as absent. Reading a value that is absent, of another
/// type or out of range throws an `ApiError` that names the place.
class Field {
 public:
  static constexpr int kMaxInt = std::numeric_limits<int>::max();

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const;
  bool is_boolean() const;
  bool is_array() const;
  bool is_object() const;
  /// Absent, false or empty.
  bool is_blank() const;
  /// Whether both are the same place.
  bool is(const Field& other) const { return value_ == other.value_; }

  // What is absent has no members and no items.
  /// `key` is a name that the API defines, so errors may log it.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;
  std::vector<Field> items() const;
  /// `other` if this is absent, for a field with two names.
  Field otherwise(const Field& other) const { return *this ? *this : other; }

  std::string string() const;
  std::string one_of(std::initializer_list<std::string_view> choices) const;
  bool boolean() const;
  int64_t integer(int64_t least, int64_t most = kMaxInt) const;
  float number(float least, float most) const;
  /// The value as compact JSON.
  std::string json() const;
  std::string object_json() const;
  /// A string as it is, any other value as JSON, and nothing if it is absent.
  std::string as_text() const;

  std::string string_or(std::string_view absent) const { return *this ? string() : std::string(absent); }
  bool boolean_or(bool absent) const { return *this ? boolean() : absent; }
  std::optional<int> optional_integer(int least, int most = kMaxInt) const;
  std::optional<float> optional_number(float least, float most) const;

  /// Throws. `fault` continues a sentence whose subject is the field: "must not be empty".
  [[noreturn]] void refuse(const Wording& fault) const;

 private:
  friend class Document;

  Field(const nlohmann::ordered_json* value, std::string path, size_t own_path = std::string::npos);
  void expect(bool holds, std::string_view what) const;

  const nlohmann::ordered_json* value_;
  std::string path_;
  size_t own_path_;  ///< So much of the path is the API's. The rest has keys that the client chose.
};

/// A JSON object from a client. Stray bytes and halves of surrogate pairs in its strings become U+FFFD.
class Document {
 public:
  /// Throws `ApiError` if the text is malformed, is no object or is past a limit of nesting or size.
  explicit Document(std::string_view text);
  /// Nothing where the constructor would throw.
  static std::optional<Document> try_parse(std::string_view text);

  Field root() const { return {root_.get(), ""}; }

 private:
  std::shared_ptr<const nlohmann::ordered_json> root_;
};

}  // namespace moraine::server
