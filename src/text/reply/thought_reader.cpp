#include "text/reply/thought_reader.h"

#include <algorithm>

namespace moraine::text {
namespace {

/// A stream shows a longer draft as reasoning while it is written, so that the client does not wait in silence.
constexpr size_t kShortDraftBytes = 1024;

/// Reasoning is not held to a grammar, so a call in it cannot meet a demand on the answer or on a tool's arguments.
ReplyRules rules_for_drafts(const ReplyRules& rules) {
  ReplyRules draft{.format = rules.format};
  for (const Tool& tool : rules.tools) {
    if (!tool.is_strict && !rules.requires_call) draft.tools.push_back({tool.name});
  }
  return draft;
}

}  // namespace

ThoughtReader::ThoughtReader(const ReplyRules& rules, ParameterTypes& types, Output& output)
    : draft_rules_(rules_for_drafts(rules)),
      streams_(rules.streams_calls),
      types_(types),
      output_(output),
      openers_(draft_rules_.tools.empty() ? std::vector<std::string>() : call_openers(rules.format.calls)) {}

void ThoughtReader::push(std::string_view text) {
  for (const char byte : text) push(byte);
}

void ThoughtReader::push(char byte) {
  if (draft_) {
    draft_->reader.push(byte);
    if (collect_calls(*draft_)) {
      held_ += byte;
      if (streams_ && ++draft_bytes_ > kShortDraftBytes) output_.add_reasoning(std::exchange(held_, {}));
      return;
    }
    drop_draft();
  }
  std::string text;
  const std::string_view opener = openers_.push(byte, text);
  output_.add_reasoning(text);
  if (opener.empty()) return;
  draft_.emplace(draft_rules_, types_);
  push(opener);
}

void ThoughtReader::close() {
  output_.add_reasoning(openers_.flush());
  if (!draft_) return;
  draft_->reader.finish(false);
  if (!collect_calls(*draft_)) drop_draft();
}

bool ThoughtReader::collect_calls(Draft& draft) const {
  for (Piece& piece : draft.output.take()) {
    const bool is_known = std::ranges::count(draft_rules_.tools, piece.text, &Tool::name) > 0;
    if (piece.kind == Piece::Kind::kContent || (piece.kind == Piece::Kind::kCall && !is_known)) return false;
    draft.calls.push_back(std::move(piece));
  }
  return true;
}

void ThoughtReader::make_calls() {
  if (!draft_) return;
  output_.add_calls(draft_->calls);
  held_.clear();
  drop_draft();
}

void ThoughtReader::dismiss_calls() {
  if (!draft_) return;
  drop_draft();
  output_.add_markup();
}

void ThoughtReader::drop_draft() {
  output_.add_reasoning(std::exchange(held_, {}));
  draft_.reset();
  draft_bytes_ = 0;
}

}  // namespace moraine::text
