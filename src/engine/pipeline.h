#pragma once

#include <span>

#include "engine/sequence.h"
#include "engine/stage_runner.h"

namespace moraine::engine {

/// Which logits a prompt should yield, and who gets them.
struct Readout {
  int rows = 0;                        ///< The logits of the last so many tokens are wanted.
  std::function<void(Logits)> take{};  ///< Is called with a few rows at a time, in order.
};

/// Some tokens of one prompt or of several, for which their sequences have pages.
struct Window {
  /// Consecutive rows of one sequence.
  struct Part {
    const Sequence& sequence;
    int first_position;
    int rows;
    Readout readout;
    std::span<const Snapshot> snapshots{};  ///< By position. Those outside the part are left alone.
  };

  std::span<const Part> parts;
  models::Announcement tokens;
  compute::Rows rows;  ///< Host memory, in which each token's row waits between two stages.
  GivenRows given{};
};

/// How many of the `left` tokens from `position` on go into a chunk of up to `most`, a multiple of the page. All chunks
/// but the last end on the page grid, which keeps the delta net's own chunks, and so the logits, the same for every
/// size.
inline int chunk_rows(int position, int left, int most) {
  return left <= most ? left : most - position % compute::kPageTokens;
}

/// Takes a window through all stages at once, each on a thread and in chunks of its own. The last runs on the caller's
/// thread. Throws `compute::DeviceFull` only while every sequence's state is as it was.
void run_pipeline(std::span<StageRunner* const> runners, const Window& window);

}  // namespace moraine::engine
