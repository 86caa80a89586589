#include "text/reply/parser.h"

#include <algorithm>

#include "base/ascii.h"
#include "text/reply/answer_reader.h"
#include "text/reply/json_text.h"
#include "text/reply/thought_reader.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxHeaderBytes = 512;

/// Empty if the header names no recipient, or one who is no tool. Models sometimes leave out the tools' namespace.
std::string tool_addressed_by(std::string_view header) {
  const size_t address = header.find("to=");
  if (address == std::string_view::npos) return "";
  header.remove_prefix(address);
  header.remove_prefix(header.starts_with(kToolAddress) ? kToolAddress.size() : 3);
  const std::string_view name = header.substr(0, header.find_first_of(" <"));
  return name == "user" || name == "assistant" || name == "self" ? "" : std::string(name);
}

}  // namespace

/// Tells reasoning from the answer. It takes one byte at a time, so it cannot tell how the text was split.
class ReplyParser::Machine {
 public:
  enum class State { kOpening, kHeader, kReasoning, kAnswer };

  explicit Machine(const ReplyRules& rules)
      : output(rules),
        syntax_(syntax_of(rules.format.calls)),
        messages_(syntax_.messages_or_null()),
        has_tools_(!rules.tools.empty()),
        types_(rules.tools),
        end_of_thought_({std::string(messages_ != nullptr ? messages_->close : syntax_.think_close)}),
        thought_(rules, types_, output),
        answer_(rules, types_, output) {
    if (rules.opening == Opening::kReasoning) enter(State::kReasoning);
    if (rules.opening == Opening::kUndecided) state = messages_ != nullptr ? State::kHeader : State::kOpening;
  }

  void push(char byte) {
    switch (state) {
      case State::kOpening:
        return read_opening(byte);
      case State::kHeader:
        return read_header(byte);
      case State::kReasoning:
        return read_reasoning(byte);
      case State::kAnswer:
        return read_answer(byte);
    }
  }

  void finish(End end) {
    if (state == State::kHeader && (held_.starts_with(" to=") || held_.starts_with("<|"))) held_.clear();
    if (state == State::kOpening || state == State::kHeader) reread_as_answer();
    if (state == State::kReasoning) {
      thought_.push(end_of_thought_.flush());
      end_thought();
    }
    if (end == End::kTurn) thought_.make_calls();
    thought_.dismiss_calls();
    answer_.finish(end == End::kTurn);
    output.finish();
  }

  std::string end_of_reasoning() const {
    if (messages_ == nullptr) return "\n" + std::string(syntax_.think_close) + "\n\n";
    return messages_->next().append(has_tools_ ? "" : messages_->answer_header);
  }

  State state = State::kAnswer;
  Output output;

 private:
  void enter(State next) {
    state = next;
    held_.clear();
    if (next == State::kReasoning) thought_.dismiss_calls();
    if (!thought_.has_calls()) output.add_markup();
  }

  void reread_as_answer() {
    state = State::kAnswer;
    for (const char byte : std::exchange(held_, {})) push(byte);
  }

  void read_opening(char byte) {
    held_ += byte;
    if (opened_ == 0 && is_space(byte) && held_.size() < syntax_.think_open.size()) return;
    if (byte != syntax_.think_open[opened_++]) return reread_as_answer();
    if (opened_ == syntax_.think_open.size()) enter(State::kReasoning);
  }

  void read_header(char byte) {
    held_ += byte;
    if (std::ranges::any_of(messages_->header_ends, [&](std::string_view end) { return held_.ends_with(end); })) {
      end_header(std::exchange(held_, {}));
    } else if (byte == '\n' || held_.size() > kMaxHeaderBytes) {
      reread_as_answer();
    }
  }

  void end_header(std::string header) {
    const CallSyntax& calls = syntax_.calls[0];
    const std::string tool = has_tools_ && calls.layout == CallLayout::kAddressed ? tool_addressed_by(header) : "";
    std::erase_if(header, is_space);
    if (tool.empty() && header.find(messages_->thought_sign) != std::string::npos) return enter(State::kReasoning);
    enter(State::kAnswer);
    const bool opens_call = has_tools_ && !calls.block_open.empty() && header.ends_with(calls.block_open);
    if (!tool.empty() || opens_call) thought_.dismiss_calls();
    if (!tool.empty()) answer_.begin_arguments(tool);
    if (opens_call) std::ranges::for_each(calls.block_open, [&](char byte) { answer_.push(byte); });
  }

  void read_reasoning(char byte) {
    std::string text;
    const bool is_over = !end_of_thought_.push(byte, text).empty();
    thought_.push(text);
    if (is_over) end_thought();
  }

  void end_thought() {
    thought_.close();
    enter(messages_ != nullptr ? State::kHeader : State::kAnswer);
  }

  void read_answer(char byte) {
    if (!thought_.has_calls()) {
      if (!answer_.push(byte)) enter(State::kHeader);
      return;
    }
    held_ += byte;
    if (is_space(byte)) return;
    thought_.dismiss_calls();
    reread_as_answer();
  }

  const ReplySyntax& syntax_;
  const MessageSyntax* messages_;  ///< Null unless the reply is a series of them.
  bool has_tools_;
  ParameterTypes types_;
  Finder end_of_thought_;
  ThoughtReader thought_;
  AnswerReader answer_;
  std::string held_;   ///< The opening, the header or the white space so far, which may yet prove to be the answer.
  size_t opened_ = 0;  ///< Bytes of the mark that opens a thought.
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

bool ReplyParser::is_over() const { return machine_->output.is_over(); }
const std::optional<std::string>& ReplyParser::stop() const { return machine_->output.stop(); }
bool ReplyParser::is_reasoning() const { return machine_->state == Machine::State::kReasoning; }
std::string ReplyParser::end_of_reasoning() const { return machine_->end_of_reasoning(); }

}  // namespace moraine::text
