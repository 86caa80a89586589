#include "text/reply/json_repairer.h"

#include <cctype>
#include <utility>

#include "base/ascii.h"
#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

constexpr std::string_view kLostSurrogate = "\\ufffd";

bool is_in_word(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
         std::string_view("_+-.").find(byte) != std::string::npos;
}

}  // namespace

bool JsonRepairer::is_in_bare_key(char byte) {
  return static_cast<unsigned char>(byte) >= ' ' && std::string_view(R"(:,{}[]()<"'\)").find(byte) == std::string::npos;
}

bool JsonRepairer::push(char byte, std::string& json) {
  if (quote_ != 0) {
    read_string(byte, json);
    return true;
  }
  if (!word_.empty() && (expected_ == Expected::kKey ? is_in_bare_key(byte) : is_in_word(byte))) {
    word_ += byte;
    return true;
  }
  if (!end_word(json)) return false;
  if (is_space(byte)) {
    gap_ += byte;
    return true;
  }
  if (closers_.ends_with(byte)) return close_bracket(json);
  if (expected_ == Expected::kComma) {
    if (byte != ',' || closers_.empty()) return false;
    gap_ += byte;
    expected_ = closers_.back() == '}' ? Expected::kKey : Expected::kValue;
    return true;
  }
  if (expected_ != Expected::kColon) return start_token(byte, json);
  if (byte != ':') return false;
  json += std::exchange(gap_, {}) + byte;
  expected_ = Expected::kValue;
  return true;
}

bool JsonRepairer::finish(std::string& json) {
  if (quote_ != 0 || !end_word(json)) return false;
  gap_.clear();
  while (!closers_.empty()) {
    if (!close_bracket(json)) return false;
  }
  return is_complete();
}

bool JsonRepairer::start_token(char byte, std::string& json) {
  const size_t bracket = expected_ == Expected::kValue ? std::string_view("{[(").find(byte) : std::string::npos;
  const bool is_quote = byte == '"' || byte == '\'';
  const bool is_word = expected_ == Expected::kKey ? is_in_bare_key(byte) : is_in_word(byte);
  if (bracket == std::string::npos ? !is_quote && !is_word : closers_.size() == kMaxNesting) return false;
  json += std::exchange(gap_, {});
  if (is_quote) {
    quote_ = byte;
    json += '"';
  } else if (bracket == std::string::npos) {
    word_ = byte;
  } else {
    closers_ += "}])"[bracket];
    json += byte == '{' ? '{' : '[';
    expected_ = byte == '{' ? Expected::kKey : Expected::kValue;
  }
  return true;
}

bool JsonRepairer::close_bracket(std::string& json) {
  const bool is_object = closers_.back() == '}';
  if (is_object && (expected_ == Expected::kColon || expected_ == Expected::kValue)) return false;
  std::erase(gap_, ',');
  json += std::exchange(gap_, {}) + (is_object ? '}' : ']');
  closers_.pop_back();
  expected_ = Expected::kComma;
  return true;
}

bool JsonRepairer::end_word(std::string& json) {
  if (word_.empty()) return true;
  const std::string constant = lower_case(word_);
  if (expected_ == Expected::kKey) {
    json += quote(trim(word_));
  } else if (constant == "true" || constant == "false" || constant == "null" || constant == "none") {
    json += constant == "none" ? "null" : constant;
  } else if (is_json(word_)) {
    json += word_;
  } else {
    return false;
  }
  word_.clear();
  end_token();
  return true;
}

void JsonRepairer::read_string(char byte, std::string& json) {
  if (!escape_.empty() && read_escape(byte, json)) return;
  if (byte == '\\') {
    escape_ = byte;
  } else if (byte == quote_) {
    add_to_string("\"", json);
    quote_ = 0;
    end_token();
  } else {
    add_to_string(escape_bytes({&byte, 1}), json);
  }
}

bool JsonRepairer::read_escape(char byte, std::string& json) {
  const bool is_first = escape_.size() == 1;
  const bool is_python = quote_ == '\'';
  const std::string_view letters = is_python ? "\"\\/bfnrtux'" : "\"\\/bfnrtu";
  if (is_first ? letters.find(byte) == std::string::npos : std::isxdigit(static_cast<unsigned char>(byte)) == 0) {
    add_to_string(escape_bytes(std::exchange(escape_, {})), json);
    return false;
  }
  escape_ += byte;
  const char letter = escape_[1];
  if (escape_.size() < (letter == 'u' ? 6U : letter == 'x' ? 4U : 2U)) return true;
  const std::string escape = std::exchange(escape_, {});
  if (letter == 'u') {
    add_code_unit(escape, json);
  } else {
    add_to_string(letter == 'x' ? "\\u00" + escape.substr(2) : letter == '\'' ? "'" : escape, json);
  }
  return true;
}

void JsonRepairer::add_code_unit(const std::string& escape, std::string& json) {
  const int block = std::stoi(escape.substr(2), nullptr, 16) & ~0x3FF;
  if (block == 0xDC00) {
    json += high_surrogate_.empty() ? std::string(kLostSurrogate) : std::exchange(high_surrogate_, {}) + escape;
  } else if (block == 0xD800) {
    add_to_string("", json);
    high_surrogate_ = escape;
  } else {
    add_to_string(escape, json);
  }
}

void JsonRepairer::add_to_string(std::string_view text, std::string& json) {
  if (!high_surrogate_.empty()) json += kLostSurrogate;
  high_surrogate_.clear();
  json += text;
}

std::optional<std::string> repair_json(std::string_view text) {
  JsonRepairer repairer;
  std::string json;
  for (const char byte : trim(text)) {
    if (!repairer.push(byte, json)) return std::nullopt;
  }
  // A space ends a last word, and closes nothing.
  return repairer.push(' ', json) && repairer.is_complete() ? std::optional(json) : std::nullopt;
}

}  // namespace moraine::text
