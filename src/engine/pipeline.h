#pragma once

#include <span>

#include "engine/sequence.h"
#include "engine/stage_runner.h"

namespace moraine::engine {

/// Some of a prompt's tokens, for which their sequence has pages.
struct Window {
  const Sequence& sequence;
  models::Announcement tokens;
  Readout readout;
  compute::Rows rows;                   ///< Host memory, in which each token's row waits between two stages.
  std::span<const Snapshot> snapshots;  ///< By position. Those outside the window are left alone.
  GivenRows given{};
};

/// How many of the `left` tokens from `position` on go into a chunk of up to `most`, a multiple of the page. All chunks
/// but the last end on the page grid, which keeps the delta net's own chunks, and so the logits, the same for every
/// size.
inline int chunk_rows(int position, int left, int most) {
  return left <= most ? left : most - position % compute::kPageTokens;
}

/// Takes a window through all stages at once, each on a thread and in chunks of its own. The last runs on the caller's
/// thread. Throws `compute::DeviceFull` only while the sequence's state is as it was.
void run_pipeline(std::span<StageRunner* const> runners, const Window& window);

}  // namespace moraine::engine
