#include "text/reply/parser.h"

#include <algorithm>

#include "base/ascii.h"
#include "text/reply/call_reader.h"
#include "text/reply/json_text.h"
#include "text/reply/output.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxHeaderBytes = 512;

std::vector<std::string> marks_in_content(const ReplyRules& rules) {
  std::vector<std::string> marks;
  if (!rules.tools.empty()) {
    marks = call_openers(rules.format.calls);
    for (const CallSyntax& syntax : syntaxes_of(rules.format.calls)) marks.emplace_back(syntax.block_close);
  }
  if (rules.format.calls == CallFormat::kGlimmer) marks.emplace_back(kMessageClose);
  return marks;
}

}  // namespace

/// It takes one byte at a time, so it cannot tell how the text was split.
class ReplyParser::Machine {
 public:
  enum class State { kOpening, kHeader, kReasoning, kContent, kCall };

  explicit Machine(const ReplyRules& rules)
      : output(rules.stops, !rules.tools.empty()),
        has_messages_(rules.format.calls == CallFormat::kGlimmer),
        has_tools_(!rules.tools.empty()),
        syntaxes_(syntaxes_of(rules.format.calls)),
        types_(syntaxes_[0].is_json() ? std::vector<Tool>() : rules.tools),
        in_reasoning_({std::string(has_messages_ ? kMessageClose : kThinkClose)}),
        in_content_(marks_in_content(rules)) {
    if (rules.opening == Opening::kReasoning) enter(State::kReasoning);
    if (rules.opening == Opening::kUndecided) state = has_messages_ ? State::kHeader : State::kOpening;
  }

  void push(char byte) {
    switch (state) {
      case State::kOpening:
        return read_opening(byte);
      case State::kHeader:
        return read_header(byte);
      case State::kReasoning:
        return read_reasoning(byte);
      case State::kContent:
        return read_content(byte);
      case State::kCall:
        return read_call(byte);
    }
  }

  void finish(End end) {
    if (state == State::kHeader && (held_.starts_with(" to=") || held_.starts_with(kMessageStart))) held_.clear();
    if (state == State::kOpening || state == State::kHeader) reread_as_content();
    if (state == State::kCall) end_call(end == End::kTurn ? reader_->calls() : std::vector<Piece>());
    if (state == State::kReasoning) {
      output.add_reasoning(in_reasoning_.flush());
      output.add_markup();
    }
    // After a call, a part of the block's closing tag is no content.
    if (const std::string rest = in_content_.flush(); !follows_call_) output.add_content(rest);
    output.finish();
  }

  std::string end_of_reasoning() const {
    if (!has_messages_) return "\n" + std::string(kThinkClose) + "\n\n";
    return std::string(kNextMessage) + std::string(has_tools_ ? "" : kToUser);
  }

  State state = State::kContent;
  Output output;

 private:
  void enter(State next) {
    state = next;
    held_.clear();
    output.add_markup();
  }

  void reread_as_content() {
    state = State::kContent;
    for (const char byte : std::exchange(held_, {})) push(byte);
  }

  void read_opening(char byte) {
    held_ += byte;
    if (opened_ == 0 && is_space(byte) && held_.size() < kThinkOpen.size()) return;
    if (byte != kThinkOpen[opened_++]) return reread_as_content();
    if (opened_ == kThinkOpen.size()) enter(State::kReasoning);
  }

  void read_header(char byte) {
    held_ += byte;
    if (held_.ends_with(kHeaderClose)) {
      held_.resize(held_.size() - kHeaderClose.size());
      enter(trim(held_).ends_with("to=self") ? State::kReasoning : State::kContent);
    } else if (byte == '\n' || held_.size() > kMaxHeaderBytes) {
      reread_as_content();
    }
  }

  void read_reasoning(char byte) {
    std::string text;
    const bool is_over = !in_reasoning_.push(byte, text).empty();
    output.add_reasoning(text);
    if (is_over) enter(has_messages_ ? State::kHeader : State::kContent);
  }

  void read_content(char byte) {
    std::string text;
    const std::string_view mark = in_content_.push(byte, text);
    output.add_content(text);
    if (!std::ranges::all_of(text, is_space)) follows_call_ = false;
    if (mark.empty()) return;
    if (mark == kMessageClose) return enter(State::kHeader);
    for (const CallSyntax& syntax : syntaxes_) {
      if (mark == syntax.block_open || mark == syntax.call_open) return begin_call(syntax, mark);
    }
    // What remains is the end of a block.
    if (follows_call_) return output.add_markup();
    output.add_content(mark);
  }

  void begin_call(const CallSyntax& syntax, std::string_view mark) {
    state = State::kCall;
    held_ = mark;
    reader_ = syntax.is_json() ? read_json_calls() : read_tagged_call(syntax, types_);
    if (mark != syntax.call_open) return;
    for (const char byte : mark) reader_->push(byte);
  }

  void read_call(char byte) {
    const CallReader::Status status = reader_->push(byte);
    if (status != CallReader::Status::kRefused) held_ += byte;
    if (status != CallReader::Status::kMore) end_call(reader_->calls());
    if (status == CallReader::Status::kRefused) read_content(byte);
  }

  void end_call(std::vector<Piece> calls) {
    follows_call_ = !calls.empty();
    if (calls.empty()) output.add_content(held_);
    for (Piece& call : calls) output.add_call(std::move(call));
    held_.clear();
    state = State::kContent;
  }

  bool has_messages_;
  bool has_tools_;
  std::span<const CallSyntax> syntaxes_;
  ParameterTypes types_;
  Finder in_reasoning_;
  Finder in_content_;
  std::unique_ptr<CallReader> reader_;
  std::string held_;   ///< The opening, the header or the call so far, which may yet prove to be content.
  size_t opened_ = 0;  ///< Bytes of `<think>`.
  bool follows_call_ = false;
};

ReplyParser::ReplyParser(const ReplyRules& rules) : machine_(std::make_unique<Machine>(rules)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<Piece> ReplyParser::push(std::string_view text) {
  for (const char byte : text) machine_->push(byte);
  return machine_->output.take();
}

std::vector<Piece> ReplyParser::finish(End end) {
  machine_->finish(end);
  return machine_->output.take();
}

const std::optional<std::string>& ReplyParser::stop() const { return machine_->output.stop(); }
bool ReplyParser::is_reasoning() const { return machine_->state == Machine::State::kReasoning; }
std::string ReplyParser::end_of_reasoning() const { return machine_->end_of_reasoning(); }

}  // namespace moraine::text
