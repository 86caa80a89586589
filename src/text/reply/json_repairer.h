#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace moraine::text {

/// Rewrites one value as JSON while it arrives. Valid JSON passes unchanged. It also takes what models write instead:
/// Python's literals, bare keys, trailing commas, and strings with raw line breaks, stray backslashes, which are kept,
/// or half a surrogate pair.
class JsonRepairer {
 public:
  /// Less nesting than a request may have, so that a call can always be sent back.
  static constexpr size_t kMaxNesting = 48;

  /// Appends to `json` what the byte settles. Returns false if the byte cannot come next.
  bool push(char byte, std::string& json);
  /// Closes the brackets that are open. Returns false if that is not all that the value lacks.
  bool finish(std::string& json);
  static bool is_in_bare_key(char byte);

  bool is_in_brackets() const { return !closers_.empty(); }
  bool is_complete() const { return closers_.empty() && expected_ == Expected::kComma; }

 private:
  enum class Expected { kKey, kColon, kValue, kComma };

  bool start_token(char byte, std::string& json);
  bool close_bracket(std::string& json);
  bool end_word(std::string& json);
  void end_token() { expected_ = expected_ == Expected::kKey ? Expected::kColon : Expected::kComma; }
  void read_string(char byte, std::string& json);
  /// Returns false if the backslash was a stray one, so that the byte has yet to be read.
  bool read_escape(char byte, std::string& json);
  void add_code_unit(const std::string& escape, std::string& json);
  void add_to_string(std::string_view text, std::string& json);

  Expected expected_ = Expected::kValue;
  std::string closers_;  ///< Of the brackets that are open.
  std::string gap_;      ///< White space, and a comma that may yet prove to be a trailing one.
  std::string word_;     ///< A number, a constant or a bare key.
  char quote_ = 0;       ///< Of the string that is open.
  std::string escape_;   ///< From its backslash on.
  std::string high_surrogate_;
};

/// A whole value, none of whose brackets is left open.
std::optional<std::string> repair_json(std::string_view text);

}  // namespace moraine::text
