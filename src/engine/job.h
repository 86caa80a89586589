#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/guide.h"
#include "engine/sampler.h"
#include "text/token.h"

namespace moraine::engine {

using text::Token;

struct Bias {
  Token token;
  float amount;  ///< Is added to the token's logit. Minus infinity bars it.
};

/// What to continue, and how to choose each token.
struct Task {
  std::vector<Token> prompt;      ///< The whole prefix, however much of it has been read before.
  std::optional<int> max_tokens;  ///< Unset goes on until the model ends or the context is full.
  Sampling sampling;
  std::vector<Bias> logit_bias;
  std::optional<int> top_logprobs;  ///< If set, each choice has its log-probability and so many of the likeliest.
  bool hash_logits = false;
  bool reuse_prefix = true;           ///< False reads the whole prompt, whatever has been read before.
  std::shared_ptr<Guide> guide;       ///< May be null.
  std::function<bool(Token)> is_end;  ///< May be empty. It is also asked of the prompt's tokens.
  std::optional<Token> call_opener;   ///< Begins a tool call, which a client may send back in other words.

  /// The part of the prompt that may be skipped. The last token is always read, for its logits.
  std::span<const Token> reusable() const { return std::span(prompt).first(reuse_prefix ? prompt.size() - 1 : 0); }
};

/// Throws `Error` unless a prompt of this length can be read.
void check_prompt_length(size_t tokens, int context);
/// Throws `Error` unless a model of these sizes can do the task.
void check(const Task& task, int context, int vocabulary);

struct Likelihood {
  Token token = 0;
  float logprob = 0;
};

/// Log-probabilities are the model's own: before any bias, guide, penalty or temperature.
struct Choice {
  Token token = 0;
  bool is_end = false;
  float logprob = 0;            ///< Only if the task asked.
  std::vector<Likelihood> top;  ///< The likeliest first.
};

enum class Stop { kEnd, kLimit, kContextFull, kCancelled, kFailed };

struct Timings {
  int reused_tokens = 0;
  int prompt_tokens = 0;  ///< Those that were read.
  double prompt_seconds = 0;
  int steps = 0;  ///< The prompt yields the first token, and a row of a step each of the others.
  double step_seconds = 0;
  double queue_seconds = 0;
  int drafted = 0;   ///< The drafters' tokens that were put to the model.
  int accepted = 0;  ///< Those of them that it chose too.
};

struct Outcome {
  std::vector<Token> tokens;  ///< With the one that ended it.
  Stop stop = Stop::kLimit;
  std::string error;              ///< The cause of `Stop::kFailed`.
  bool is_bias_at_fault = false;  ///< Whether that cause is a logit bias that left no token.
  uint64_t logits_hash = 0;       ///< XXH3 of the rows that chose the tokens, before any penalty, if it was asked for.
  Timings timings;
};

struct PromptProgress {
  int reused = 0;
  int done = 0;  ///< With those that were reused.
  int total = 0;
};

/// A task for a scheduler. Each callback may be empty. They are called on the scheduler's thread, so they must not
/// block, but they may submit and cancel. Whatever `on_prompt` or `on_token` throws fails only this job.
struct Job : Task {
  std::function<void(const PromptProgress&)> on_prompt;  ///< When the job starts, and after each chunk.
  /// Gets every token, an end token too. Returning false ends the job with `Stop::kEnd`, as for a stop string.
  std::function<bool(const Choice&)> on_token;
  std::function<void(const Outcome&)> on_end;  ///< Is called exactly once for a job that was accepted, and last.
};

}  // namespace moraine::engine
