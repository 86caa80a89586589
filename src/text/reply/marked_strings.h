#pragma once

#include <string>
#include <string_view>

#include "text/reply/call_syntax.h"
#include "text/reply/finder.h"

namespace moraine::text {

/// Turns the strings of `CallLayout::kMarked` into JSON's while they arrive.
class MarkedStrings {
 public:
  /// What the byte settles.
  std::string push(char byte);

 private:
  Finder mark_{{std::string(kQuoteMark)}};
  bool is_in_string_ = false;
};

/// Whether a key can stand without marks.
bool is_bare_key(std::string_view key);

/// A JSON value in the notation of `CallLayout::kMarked`.
std::string with_marked_strings(std::string_view json);

}  // namespace moraine::text
