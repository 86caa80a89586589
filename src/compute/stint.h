#pragma once

#include <cstdint>
#include <span>

#include "compute/operations.h"
#include "compute/profile.h"

namespace moraine::compute {

struct Attention;
struct AttentionInput;
struct DeltaNet;
struct Indexer;
struct LatentAttention;
struct StreamReading;

/// An operation as a profile sees it. Positions and picks lie in the device's memory, so only the device can tell how
/// many bytes it moves.
struct Stint {
  /// What each run reads of its earlier positions.
  struct Past {
    uint64_t page_bytes = 0;
    int most_positions = INT32_MAX;
  };
  struct Load {
    Part part;
    uint64_t bytes;
  };

  Part part;
  uint64_t bytes = 0;

  Batch batch{};
  Past pasts[2] = {};
  uint64_t state_bytes = 0;  ///< What each run reads, and writes if it keeps a row.

  uint64_t expert_bytes = 0;
  Picks picks{};
  ExpertJobs jobs{};

  /// On the device.
  MORAINE_SHARED Load load() const {
    uint64_t experts = 0, crossing = 0;
    for (int pick = 0; pick < picks.count(); ++pick) experts += is_first_of_its_expert(pick) ? 1 : 0;
    for (int job = 0; job < jobs.count; ++job) {
      if (jobs.jobs[job].count > 0) ++(jobs.jobs[job].source != nullptr ? crossing : experts);
    }
    if (crossing > 0) return {Part::kLink, crossing * expert_bytes};

    uint64_t sum = bytes + experts * expert_bytes;
    for (int row = 0; row < batch.count; ++row) sum += bytes_of(batch.places[row]);
    return {part, sum};
  }

 private:
  MORAINE_SHARED bool is_first_of_its_expert(int pick) const {
    int first = 0;
    while (picks.experts[first] != picks.experts[pick]) ++first;
    return first == pick;
  }

  MORAINE_SHARED uint64_t bytes_of(const Place& place) const {
    if (place.run_rows == 0) return 0;
    const int end = place.position + place.run_rows;
    uint64_t sum = state_bytes * (place.run_kept > 0 ? 2 : 1);
    for (const Past& past : pasts)
      sum += past.page_bytes * (end < past.most_positions ? end : past.most_positions) / kPageTokens;
    return sum;
  }
};

Stint stint_of(const Matrix& weights);
Stint stint_of(std::span<const Projection> projections);
Stint stint_of(const FeedForward& weights);
Stint stint_of(const StreamReading& gate);
Stint stint_of(const Batch& batch, const Attention& attention, const AttentionInput& in);
Stint stint_of(const Batch& batch, const LatentAttention& attention);
Stint stint_of(const Batch& batch, const Indexer& indexer);
Stint stint_of(const Batch& batch, const DeltaNet& net);
Stint stint_of(const ExpertWork& work);
Stint stint_of(const ExpertWork& work, const ExpertJobs& jobs);

}  // namespace moraine::compute
