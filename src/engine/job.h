#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/logits_processor.h"
#include "engine/prompt_image.h"
#include "engine/sampler.h"
#include "text/token.h"

namespace moraine::models {
struct Layout;
}

namespace moraine::engine {

using text::Token;

struct Bias {
  Token token;
  float amount;  ///< Is added to the token's logit. Minus infinity bars it.
};

/// Asks an embedding model for a vector of length 1 for each of the inputs that lie end to end in a prompt.
struct Embedding {
  std::vector<int> input_ends;  ///< Ascending. The last is the prompt's length.
  int dimensions = 0;           ///< So many of each vector's values are kept, before it is normalised.

  int longest_input() const;
};

/// What to continue, and how to sample each token.
struct Task {
  std::vector<Token> prompt;      ///< The whole prefix, however much of it is cached.
  std::optional<int> max_tokens;  ///< Unset goes on until the model ends or the context is full.
  Sampling sampling;
  std::vector<Bias> logit_bias;
  std::optional<int> top_logprobs;  ///< If set, each token has its log-probability and so many alternatives.
  bool hash_logits = false;
  bool reuse_prefix = true;                           ///< False prefills the whole prompt, whatever is cached.
  std::shared_ptr<LogitsProcessor> logits_processor;  ///< May be null.
  std::function<bool(Token)> is_end;                  ///< May be empty. It is also asked of the prompt's tokens.
  std::optional<Token> call_opener;    ///< Begins a tool call, which a client may send back in other words.
  std::optional<Embedding> embedding;  ///< If set, nothing is sampled, and nothing is cached.
  std::vector<PromptImage> images{};   ///< In the order in which their expansions lie in the prompt.

  /// The part of the prompt that may be skipped. The last token is always prefilled, for its logits.
  std::span<const Token> reusable() const { return std::span(prompt).first(reuse_prefix ? prompt.size() - 1 : 0); }
};

/// Throws `Error` unless a prompt of this length fits the context.
void check_prompt_length(size_t tokens, int context);
/// Throws `UsageError` unless the model is an embedding model just if embeddings are wanted.
void check_purpose(bool model_embeds, bool wants_embeddings);
/// Throws `Error` unless such a model can do the task.
void check(const Task& task, int context, const models::Layout& layout);

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

/// Log-probabilities are the model's own: before any bias, mask, penalty or temperature.
struct SampledToken {
  Token token = 0;
  bool is_end = false;
  float logprob = 0;              ///< Only if the task asked.
  std::vector<TokenLogprob> top;  ///< The likeliest first.
};

enum class Stop { kEnd, kLimit, kContextFull, kCancelled, kFailed };

struct Timings {
  int reused_tokens = 0;
  int prompt_tokens = 0;  ///< Those that were prefilled.
  double prompt_seconds = 0;
  int steps = 0;  ///< The prompt yields the first token, and a row of a decode step each of the others.
  double step_seconds = 0;
  double queue_seconds = 0;
  int drafted = 0;   ///< Draft tokens that were verified.
  int accepted = 0;  ///< Those of them that the sampler chose too.
};

struct Outcome {
  std::vector<Token> tokens;  ///< With the one that ended it.
  Stop stop = Stop::kLimit;
  std::exception_ptr failure;     ///< What ended it with `Stop::kFailed`.
  std::string error;              ///< The message of that.
  bool is_bias_at_fault = false;  ///< Whether its cause is a logit bias that left no token.
  uint64_t logits_hash = 0;       ///< XXH3 of the rows that chose the tokens, before any penalty, if it was asked for.
  Timings timings;
  std::vector<std::vector<float>> embeddings;  ///< Of an embedding task's inputs.
};

struct PrefillProgress {
  int reused = 0;
  int done = 0;  ///< With those that were reused.
  int total = 0;
};

/// A task for a scheduler. Each callback may be empty. They are called on the scheduler's thread, so they must not
/// block, but they may submit and cancel. Whatever they throw fails only this job.
struct Job : Task {
  std::function<void(const PrefillProgress&)> on_prefill;  ///< When the job starts, and after each chunk.
  /// Gets every token, an end token too. Returning false ends the job with `Stop::kEnd`, as for a stop string.
  std::function<bool(const SampledToken&)> on_token;
  /// Gets the model's logits for each position that is evaluated, the prompt's too, so no prefix is reused.
  std::function<void(std::span<const float> row)> on_logits;
  std::function<void(const Outcome&)> on_end;  ///< Is called exactly once for a job that was accepted, and last.
};

}  // namespace moraine::engine
