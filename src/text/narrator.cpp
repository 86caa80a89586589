#include "text/narrator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "text/reply/call_syntax.h"

namespace moraine::text {
namespace {

std::vector<Token> think_tags(const Tokenizer& tokenizer) {
  std::vector<Token> tags;
  for (const std::string_view spelling : {kThinkOpen, kThinkClose}) {
    if (const std::optional<Token> tag = tokenizer.find_special(spelling)) tags.push_back(*tag);
  }
  return tags;
}

bool ends_in_header(const Tokenizer& tokenizer, std::span<const Token> prompt) {
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](Token one) { return tokenizer.is_control(one); });
  return last != prompt.rend() && tokenizer.piece(*last) == kMessageStart && tokenizer.find_special(kMessageClose);
}

}  // namespace

Narrator::Narrator(const Tokenizer& tokenizer, std::span<const Token> prompt)
    : decoder_(tokenizer, think_tags(tokenizer)) {
  if (!ends_in_header(tokenizer, prompt)) return;
  header_close_ = tokenizer.find_special(kHeaderClose);
  message_close_ = tokenizer.find_special(kMessageClose);
  header_.emplace();
}

std::string Narrator::push(Token token) {
  std::string text = decoder_.push(token);
  if (!header_) {
    if (token != message_close_) return text;
    header_.emplace();
    return text + (is_reasoning_ ? fmt::format("\n{}\n\n", kThinkClose) : "\n\n");
  }
  std::string header = std::move(*header_) + text;
  header_.reset();
  is_reasoning_ = token == header_close_ && trim(header).ends_with("to=self");
  if (token == header_close_) return is_reasoning_ ? fmt::format("{}\n", kThinkOpen) : "";
  if (text.find('\n') != std::string::npos) return header;  // The model has left the header out.
  header_ = std::move(header);
  return "";
}

std::string Narrator::finish() { return std::exchange(header_, std::nullopt).value_or("") + decoder_.finish(); }

}  // namespace moraine::text
