#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "bench/cells/cell.h"
#include "engine/engine.h"
#include "engine/job.h"
#include "engine/profiler.h"

namespace moraine::bench {

inline constexpr int kWarmUpTokens = 256;
/// Below it a stand-in has single bytes, and llama-server fails an answer that is not UTF-8.
inline constexpr int kFirstId = 256;

struct Test {
  enum class Kind { kPrompt, kDecode };

  Kind kind;
  int tokens;
  int depth = 0;    ///< Tokens that the sequence holds when the clock starts.
  int streams = 1;  ///< Sequences that are decoded together, each for so many tokens.
  int rows = 0;  ///< If not 0, no tokens are chosen: each step takes so many given ones, as it does to verify a draft.

  /// As llama-bench has it: `pp512`, `tg128 @ d4096`. With several streams, `tg128 x4`. With rows, `tg128 by 4`.
  std::string name() const;
  Workload workload(int repetitions) const;
};

struct Sample {
  text::Token first_id;  ///< Of its range, which begins with the depth's tokens.
  int64_t nanoseconds;
  experts::Counters experts;
  Repetition repetition{};  ///< The same as a cell keeps it.
};

/// Times an engine on consecutive token ids. A stand-in model continues them by itself, and its routers then see the
/// locality of real text. Every warm-up and repetition takes the next range of ids, so none finds its experts cached
/// by an earlier one, until the vocabulary runs out.
class Measurer {
 public:
  explicit Measurer(engine::Engine& engine);

  void warm_up(const Test& test);
  Sample measure(const Test& test);
  /// Runs a decoding test once more, with the profiler.
  engine::StepProfile profile(const Test& test);

 private:
  std::vector<text::Token> take_ids(int count);
  // Each continues the sequences from where they are, completes their requests, and returns the tokens that it chose.
  std::vector<text::Token> read(std::span<const text::Token> ids, Request& request);
  std::vector<text::Token> verify(std::span<const text::Token> ids, int rows, Request& request);
  std::vector<text::Token> decode(std::span<const engine::Task> tasks, std::span<Request> requests);

  engine::Engine& engine_;
  std::deque<engine::Sequence> sequences_;
  std::optional<engine::Profiler> profiler_;
  int64_t ids_taken_ = 0;
};

}  // namespace moraine::bench
