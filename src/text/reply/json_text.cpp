#include "text/reply/json_text.h"

#include <nlohmann/json.hpp>

namespace moraine::text {

using Json = nlohmann::ordered_json;

bool JsonScanner::push(char byte) {
  if (is_in_string_) {
    is_in_string_ = is_escaped_ || byte != '"';
    is_escaped_ = !is_escaped_ && byte == '\\';
    return false;
  }
  if (byte == '{' || byte == '[') open_ += byte;
  if ((byte == '}' || byte == ']') && !open_.empty()) open_.pop_back();
  is_in_string_ = byte == '"';
  return !is_in_string_;
}

bool is_json(std::string_view text) {
  constexpr size_t kMaxNesting = 100;
  JsonScanner scanner;
  for (const char byte : text) {
    // The library would stop at a null byte and skip a byte order mark.
    if (scanner.push(byte) && (byte == '\0' || byte == '\xEF' || scanner.open().size() > kMaxNesting)) return false;
  }
  return Json::accept(text);
}

std::string quote(std::string_view text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string escape_bytes(std::string_view text) {
  std::string escaped;
  for (const char& byte : text) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
      const std::string quoted = quote({&byte, 1});
      escaped.append(quoted, 1, quoted.size() - 2);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

std::string unquote(std::string_view json) {
  const Json value = Json::parse(json, nullptr, false);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace moraine::text
