#include "text/reply/answer_reader.h"

#include <algorithm>

#include "base/ascii.h"
#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

/// A call is held back for so long, because one that was passed on can no longer become content.
constexpr size_t kShortCallBytes = 256;
/// Some models put a call into a code block within its tags.
constexpr std::string_view kFence = "```", kJsonFence = "```json";

std::string_view message_close_of(CallFormat format) {
  const std::optional<MessageSyntax>& messages = syntax_of(format).messages;
  return messages ? messages->close : "";
}

std::vector<std::string> marks_in_content(const ReplyRules& rules) {
  std::vector<std::string> marks;
  if (!rules.tools.empty()) {
    marks = call_openers(rules.format.calls);
    for (const CallSyntax& syntax : syntax_of(rules.format.calls).calls) marks.emplace_back(syntax.block_close);
  }
  marks.emplace_back(message_close_of(rules.format.calls));
  return marks;
}

}  // namespace

AnswerReader::AnswerReader(const ReplyRules& rules, ParameterTypes& types, Output& output)
    : syntaxes_(syntax_of(rules.format.calls).calls),
      message_close_(message_close_of(rules.format.calls)),
      streams_(rules.streams_calls),
      types_(types),
      output_(output),
      marks_(marks_in_content(rules)),
      awaits_bare_call_(syntaxes_[0].layout == CallLayout::kBare && !rules.tools.empty()) {}

bool AnswerReader::push(char byte) { return is_in_call_ ? read_call(byte) : read_content(byte); }

void AnswerReader::begin_arguments(std::string_view tool) {
  begin_call("");
  reader_ = read_json_calls(CallLayout::kAfterName, types_);
  for (const char byte : std::string(tool) + std::string(kArgumentsMark)) reader_->push(byte);
}

void AnswerReader::finish(bool recovers) {
  if (is_in_call_) end_call(recovers && reader_ && reader_->finish());
  // After a call, a part of the block's closing tag is no content.
  if (const std::string rest = marks_.flush(); !follows_call_) output_.add_content(rest);
}

bool AnswerReader::read_content(char byte) {
  if (open_ticks_ > 0 && byte == '`') {
    --open_ticks_;
    return true;
  }
  if (!is_space(byte) && !follows_json_) open_ticks_ = 0;
  if (follows_json_ && (byte == ',' || byte == '}' || (byte == ';' && syntaxes_[0].layout == CallLayout::kBare)))
    return true;
  if ((follows_json_ || awaits_bare_call_) && byte == '{') {
    begin_call("");
    return read_call(byte);
  }
  if (!is_space(byte)) follows_json_ = awaits_bare_call_ = false;

  std::string text;
  const std::string_view mark = marks_.push(byte, text);
  output_.add_content(text);
  if (!std::ranges::all_of(text, is_space)) follows_call_ = false;
  if (mark.empty() || mark == message_close_) return mark.empty();
  if (std::ranges::count(syntaxes_, mark, &CallSyntax::block_close) == 0) {
    begin_call(mark);
  } else if (follows_call_) {
    output_.add_markup();
  } else {
    output_.add_content(mark);
  }
  return true;
}

void AnswerReader::begin_call(std::string_view mark) {
  is_in_call_ = true;
  follows_json_ = false;
  held_ = opener_ = mark;
  const auto bare = std::ranges::find(syntaxes_, mark, &CallSyntax::call_open);
  if (mark.empty() || bare == syntaxes_.end()) return;
  reader_ = read_tagged_call(*bare, types_);
  for (const char byte : mark) reader_->push(byte);
}

std::string_view AnswerReader::preamble() const { return trim(std::string_view(held_).substr(opener_.size())); }

std::unique_ptr<CallReader> AnswerReader::reader_for(char first) const {
  if (first == '{' || first == '[')
    return read_json_calls(awaits_bare_call_ ? CallLayout::kBare : CallLayout::kJsonObject, types_);
  for (const CallSyntax& syntax : syntaxes_) {
    if (syntax.block_open != opener_) continue;
    if (syntax.layout == CallLayout::kTags) return read_tagged_call(syntax, types_);
    if (syntax.layout == CallLayout::kAfterName || syntax.layout == CallLayout::kMarked)
      return read_json_calls(syntax.layout, types_);
  }
  return nullptr;
}

bool AnswerReader::read_call(char byte) {
  using Status = CallReader::Status;
  if (!reader_ && (is_space(byte) || kJsonFence.starts_with(std::string(preamble()) + byte))) {
    held_ += byte;
    return true;
  }
  if (!reader_) {
    const bool is_fenced = preamble() == kFence || preamble() == kJsonFence;
    if (is_fenced) open_ticks_ = kFence.size();
    if (is_fenced || preamble().empty()) reader_ = reader_for(byte);
  }
  const Status status = reader_ ? reader_->push(byte) : Status::kRefused;
  if (status == Status::kRefused) {
    end_call(reader_ && reader_->finish());
    return read_content(byte);
  }
  if (!is_passed_on_) held_ += byte;
  if (status == Status::kDone) {
    end_call(reader_->finish());
    follows_json_ = follows_call_ && byte == '}';
  } else if (streams_ && held_.size() > kShortCallBytes && reader_->has_pieces()) {
    is_passed_on_ = true;
    output_.add_calls(reader_->take());
  } else if (awaits_bare_call_ && !is_passed_on_ && held_.size() > kShortCallBytes && !reader_->has_pieces()) {
    end_call(false);  // JSON that has named no tool so far is an answer, which must not be held back to its end.
  }
  return true;
}

void AnswerReader::end_call(bool is_sound) {
  follows_call_ = is_sound || is_passed_on_;
  if (follows_call_) {
    output_.add_calls(reader_->take());
    output_.end_call();
  } else {
    output_.add_content(held_);
    open_ticks_ = 0;
  }
  is_in_call_ = is_passed_on_ = awaits_bare_call_ = false;
  reader_.reset();
}

}  // namespace moraine::text
