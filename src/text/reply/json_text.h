#pragma once

#include <string>
#include <string_view>

/// JSON as text, so that what a model wrote reaches the client unchanged.
namespace moraine::text {

inline bool is_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

/// Follows JSON far enough to tell strings from the rest.
class JsonScanner {
 public:
  /// Whether `byte` is outside any string and its quotes.
  bool push(char byte);
  /// The brackets that are open.
  std::string_view open() const { return open_; }

 private:
  std::string open_;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

/// Whether `text` is one valid value of at most 100 levels.
bool is_json(std::string_view text);

/// Bytes that are not UTF-8 become U+FFFD.
std::string quote(std::string_view text);
/// The inside of a string, for any part of its text.
std::string escape_bytes(std::string_view text);
/// Empty unless `json` is a valid string.
std::string unquote(std::string_view json);

}  // namespace moraine::text
