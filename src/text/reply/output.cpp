#include "text/reply/output.h"

#include "text/reply/json_text.h"

namespace moraine::text {

using Kind = Piece::Kind;

void Output::add_reasoning(std::string_view text) { add_text(Kind::kReasoning, text, has_reasoning_); }

void Output::add_content(std::string_view text) { add_text(Kind::kContent, text, has_content_); }

void Output::add_calls(const std::vector<Piece>& pieces) {
  for (const Piece& piece : pieces) {
    if (piece.kind == Kind::kCall) end_call();
    if (is_over()) return;
    append(pieces_, Kind::kContent, stops_.finish());
    add_markup();
    append(pieces_, piece.kind, piece.text);
    has_call_ = true;
  }
}

void Output::end_call() { has_last_call_ = has_call_ && takes_one_call_; }

void Output::add_markup() {
  gap_.clear();
  follows_markup_ = true;
}

void Output::finish() {
  if (!follows_markup_) emit(Kind::kContent, gap_);
  gap_.clear();
  append(pieces_, Kind::kContent, stops_.finish());
}

void Output::add_text(Kind kind, std::string_view text, bool& has_text) {
  const bool holds_space = kind == Kind::kReasoning || expects_calls_;
  for (const char byte : text) {
    gap_ += byte;
    // Blank lines before the first text go, but its indentation stays.
    if (byte == '\n' && follows_markup_ && !has_text) gap_.clear();
    if (is_space(byte) && (holds_space || follows_markup_)) continue;
    emit(kind, gap_);
    gap_.clear();
    follows_markup_ = false;
    has_text = true;
  }
}

void Output::emit(Kind kind, std::string_view text) {
  if (is_over()) return;
  append(pieces_, kind, kind == Kind::kContent ? std::string_view(stops_.push(text)) : text);
}

}  // namespace moraine::text
