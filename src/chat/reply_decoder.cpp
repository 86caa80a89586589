#include "chat/reply_decoder.h"

namespace moraine::chat {
namespace {

void add_pieces(std::vector<text::Piece> pieces, std::vector<Event>& events) {
  for (text::Piece& piece : pieces) {
    switch (piece.kind) {
      case text::Piece::Kind::kReasoning:
        events.emplace_back(ReasoningText{std::move(piece.text)});
        break;
      case text::Piece::Kind::kContent:
        events.emplace_back(ContentText{std::move(piece.text)});
        break;
      case text::Piece::Kind::kCall:
        events.emplace_back(CallStarted{std::move(piece.text)});
        break;
      case text::Piece::Kind::kArguments:
        events.emplace_back(CallArguments{std::move(piece.text)});
        break;
    }
  }
}

void add_content(std::string text, std::vector<Event>& events) {
  if (!text.empty()) events.emplace_back(ContentText{std::move(text)});
}

Ended::Reason reason_of(engine::Stop stop) {
  if (stop == engine::Stop::kEnd) return Ended::Reason::kEnd;
  return stop == engine::Stop::kContextFull ? Ended::Reason::kContextFull : Ended::Reason::kLimit;
}

}  // namespace

ReplyDecoder::ReplyDecoder(const text::Tokenizer& tokenizer, const text::ReplyRules& rules,
                           std::vector<text::Token> markup, bool scores)
    : tokenizer_(tokenizer),
      detokenizer_(tokenizer, std::move(markup)),
      parser_(rules),
      stops_(std::vector<std::string>()),
      scores_(scores),
      has_own_markup_(!text::uses_think_tags(rules.format)) {}

ReplyDecoder::ReplyDecoder(const text::Tokenizer& tokenizer, const std::vector<std::string>& stops, bool scores,
                           const text::LineLimits& lines)
    : tokenizer_(tokenizer), detokenizer_(tokenizer), stops_(stops), lines_(lines), scores_(scores) {}

void ReplyDecoder::push(const engine::SampledToken& sampled, std::vector<Event>& events) {
  if (sampled.is_end) return;
  if (scores_) {
    Logprobs logprobs{.chosen = scored(sampled.token, sampled.logprob)};
    for (const auto& [token, logprob] : sampled.top) logprobs.top.push_back(scored(token, logprob));
    events.emplace_back(std::move(logprobs));
  }
  if (is_reasoning()) ++reasoning_tokens_;
  // A model may have more logits than its tokenizer has tokens.
  if (sampled.token < tokenizer_.size()) take(detokenizer_.push(sampled.token), events);
}

void ReplyDecoder::finish(const engine::Outcome& outcome, int prompt_tokens, std::vector<Event>& events) {
  take(detokenizer_.finish(), events);
  if (parser_) {
    using End = text::ReplyParser::End;
    add_pieces(parser_->finish(outcome.stop == engine::Stop::kEnd ? End::kTurn : End::kCut), events);
  } else {
    add_content(lines_.push(stops_.finish()), events);
  }
  for (const std::vector<float>& values : outcome.embeddings) events.emplace_back(Embedded{values});
  const Ended::Reason reason = lines_.is_reached() ? Ended::Reason::kLimit
                               : is_over()         ? Ended::Reason::kEnd
                                                   : reason_of(outcome.stop);
  events.emplace_back(Ended{.reason = stop() ? Ended::Reason::kStopString : reason,
                            .stop_string = stop().value_or(""),
                            .prompt_tokens = prompt_tokens,
                            .cached_tokens = outcome.timings.reused_tokens,
                            .output_tokens = static_cast<int>(outcome.tokens.size()),
                            .reasoning_tokens = reasoning_tokens_,
                            .prompt_seconds = outcome.timings.prompt_seconds,
                            .output_seconds = outcome.timings.step_seconds,
                            .drafted_tokens = outcome.timings.drafted,
                            .accepted_tokens = outcome.timings.accepted});
}

std::vector<text::Token> ReplyDecoder::end_of_reasoning() const {
  return tokenizer_.encode(parser_ ? parser_->end_of_reasoning() : "", text::Special::kAll);
}

void ReplyDecoder::take(std::string_view text, std::vector<Event>& events) {
  if (parser_) return add_pieces(parser_->push(text), events);
  add_content(lines_.push(stops_.push(text)), events);
}

ScoredToken ReplyDecoder::scored(text::Token token, float logprob) const {
  return {token, std::string(token < tokenizer_.size() ? tokenizer_.piece(token) : ""), logprob};
}

}  // namespace moraine::chat
