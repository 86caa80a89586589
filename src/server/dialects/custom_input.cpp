#include "server/dialects/custom_input.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/dialects/field.h"
#include "server/dialects/json_text.h"

namespace moraine::server {
namespace {

/// Where the input starts, or 0 if the arguments do not open with it.
size_t start_of_input(std::string_view arguments) {
  constexpr size_t kLongestOpening = 64;
  arguments = arguments.substr(0, kLongestOpening);
  size_t at = 0;
  for (const std::string_view token : {"{", "\"input\"", ":", "\""}) {
    at = std::min(arguments.find_first_not_of(" \t\r\n", at), arguments.size());
    if (!arguments.substr(at).starts_with(token)) return 0;
    at += token.size();
  }
  return at;
}

}  // namespace

std::string wrap_input(const std::string& input) { return JsonText::object({{"input", input}}).text(); }

std::string CustomInput::push(std::string_view arguments) {
  arguments_ += arguments;
  if (next_ == 0) next_ = start_of_input(arguments_);
  if (next_ == 0) return "";
  // Escapes arrive whole, and so do surrogate pairs.
  const size_t first = next_;
  while (next_ < arguments_.size() && arguments_[next_] != '"') next_ += arguments_[next_] == '\\' ? 2 : 1;
  return Document(fmt::format(R"({{"text":"{}"}})", arguments_.substr(first, next_ - first))).root()["text"].string();
}

std::string CustomInput::finish() const {
  if (next_ != 0) return "";
  const std::optional<Document> parsed = Document::try_parse(arguments_);
  return parsed && parsed->root()["input"].is_string() ? parsed->root()["input"].string() : arguments_;
}

}  // namespace moraine::server
