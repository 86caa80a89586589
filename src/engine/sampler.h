#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/logit_row.h"
#include "text/token.h"

namespace moraine::engine {

/// The stages apply in the order of the fields, which is llama.cpp's.
struct Sampling {
  int penalty_window = 64;      ///< The penalties look at so many of the latest tokens, the prompt's included.
  float repeat_penalty = 1;     ///< Divides a seen token's logit, or multiplies a negative one.
  float presence_penalty = 0;   ///< Is taken from a seen token's logit.
  float frequency_penalty = 0;  ///< Is taken from it once for each time that it was seen.
  int top_k = 40;               ///< 0 keeps all.
  float top_p = 0.95F;          ///< Keeps the fewest tokens that have this much probability together.
  float min_p = 0.05F;          ///< Drops tokens that are less likely than this times the best.
  float temperature = 0.7F;     ///< 0 always takes the best token; of equals, the lowest.
  uint64_t seed = 0;
};

/// Throws `UsageError` for a setting out of range, as a sampler's constructor does.
void check(const Sampling& settings);

/// Chooses tokens. A choice depends only on the settings, the logits and the history, on every platform: the random
/// number comes from the seed and the position, so that drafts and batches cannot disturb it.
class Sampler {
 public:
  explicit Sampler(const Sampling& settings);

  /// `history` is the whole sequence so far. Applies the penalties to the logits. Throws `Error` if any is NaN.
  text::Token choose(LogitRow row, std::span<const text::Token> history);

 private:
  struct Candidate {
    text::Token token;
    float logit;
    float weight;
  };

  /// Notes in `seen_` whose logits it changed.
  void penalise(std::span<float> logits, std::span<const text::Token> history);
  float find_peaks(LogitRow row);
  /// Makes the tokens from `floor` up the candidates.
  void gather(std::span<const float> logits, float floor);
  // These two return the weight of which top-p takes its share. The best token has weight 1.
  double gather_top_k(std::span<const float> logits, float best);
  double gather_plausible(std::span<const float> logits, float best);
  void keep_likely(float best, double total);
  text::Token draw(float best, uint64_t position);

  Sampling settings_;
  std::vector<float> peaks_;  ///< The largest logit of each block.
  std::vector<float> ranked_peaks_;
  std::vector<Candidate> candidates_;
  std::vector<text::Token> seen_;
};

/// What to take from a logit to get its log-probability. Throws `Error` if any is NaN.
float log_total(std::span<const float> logits);

/// Throws `Error` unless `value`, which was computed from logits, is finite.
void require_finite(double value);

}  // namespace moraine::engine
