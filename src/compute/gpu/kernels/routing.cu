// From a router's scores to selected experts, from those to jobs, and from the experts' outputs back to the residual.

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/scoring.h"

namespace moraine::gpu {
namespace {

using compute::ExpertJob;

constexpr int kMaxExperts = 4096;

struct RouteArguments {
  compute::Rows scores;
  compute::SelectedExperts selected;
};

/// Larger for a better score.
MORAINE_DEVICE uint32_t rank_of(float score) { return quant::ordered_bits(score + 0.0F); }

constexpr int kRouteThreads = 256;
constexpr int kHeatThreads = kRouteThreads / kLanes;

/// The `place`-th highest of 32 ranks in shared memory. A whole warp calls this.
MORAINE_DEVICE uint32_t rank_in_place(const uint32_t* ranks, int place) {
  const uint32_t own = ranks[lane()];
  int better[4] = {};
  MORAINE_UNROLL
  for (int first = 0; first < kLanes; first += 4) {
    const Bytes16 others = pack_at<4>(ranks + first);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) better[i] += others[i] > own ? 1 : 0;
  }
  return ~max_lanes(better[0] + better[1] + better[2] + better[3] < place ? ~own : 0U);
}

/// A block a row. The experts run in 32 heats, and the `used`-th best winner sets a bar. Only the few that clear it are
/// ranked.
MORAINE_KERNEL(kRouteThreads, 1) route_row(RouteArguments arguments) {
  alignas(16) __shared__ uint32_t winners[kLanes];
  __shared__ int finalist_count;
  __shared__ int chosen[kLanes];
  const int row = static_cast<int>(blockIdx.x);
  const int used = arguments.selected.used;
  const int experts = arguments.scores.width;
  const float* scores = arguments.scores.row(row);
  const compute::Scoring scoring = arguments.selected.scoring.for_row(row);
  auto* finalists = dynamic_shared<uint64_t>();  // A rank, and then the expert, so that the lower one wins a tie.
  auto* ranks = reinterpret_cast<uint32_t*>(finalists + experts);
  if (thread() == 0) finalist_count = 0;
  if (scoring.biases != nullptr) prefetch_range(scoring.biases, experts * sizeof(float));
  pdl_wait();

  uint32_t best = 0;
  MORAINE_UNROLL_BY(1)
  for (int first = thread(); first < experts; first += 2 * kRouteThreads) {
    const int pair[2] = {first, first + kRouteThreads < experts ? first + kRouteThreads : first};
    const float outputs[2] = {scores[pair[0]], scores[pair[1]]};
    MORAINE_UNROLL
    for (int i = 0; i < 2; ++i) best = max(best, ranks[pair[i]] = rank_of(merit_of(scoring, outputs[i], pair[i])));
  }
  best = max_lanes<kHeatThreads>(best);
  if (thread() % kHeatThreads == 0) winners[thread() / kHeatThreads] = best;
  __syncthreads();

  const uint32_t bar = rank_in_place(winners, used);
  MORAINE_UNROLL_BY(1)
  for (int expert = thread(); expert < experts; expert += kRouteThreads) {
    if (ranks[expert] >= bar)
      finalists[atomicAdd(&finalist_count, 1)] = uint64_t{ranks[expert]} << 32 | ~static_cast<uint32_t>(expert);
  }
  __syncthreads();
  const int count = finalist_count;
  MORAINE_UNROLL_BY(1)
  for (int index = warp(); index < count; index += kRouteThreads / kLanes) {
    const uint64_t own = finalists[index];
    int better = 0;
    MORAINE_UNROLL_BY(1)
    for (int other = lane(); other < count; other += kLanes) better += finalists[other] > own ? 1 : 0;
    better = sum_lanes(better);
    if (better < used && lane() == 0) chosen[better] = static_cast<int>(~static_cast<uint32_t>(own));
  }
  __syncthreads();
  if (warp() > 0) return;

  const float weight = lane() < used ? raw_weight(scoring, scores[chosen[lane()]], scores[chosen[0]]) : 0;
  const float total = sum_lanes(weight);
  if (lane() < used) {
    arguments.selected.experts[row * used + lane()] = chosen[lane()];
    arguments.selected.weights[row * used + lane()] = final_weight(scoring, weight, total);
  }
}

constexpr int kSortThreads = 1024;

struct SortArguments {
  compute::SelectedExperts selected;
  std::byte* experts;
  size_t expert_bytes;
  int expert_count;
  ExpertJob* jobs;
  int job_capacity;
  int* order;
};

/// The experts with the most rows get their jobs in turn 0.
constexpr int kTurns = 8;
MORAINE_DEVICE int turn_of(int rows) { return max(kTurns - 1 - rows * kTurns / ExpertJob::kMaxRows, 0); }

/// A counting sort by one block. Long jobs come first, so that the GPU ends on short ones. Beyond that the order of
/// jobs, and of rows within them, is left to chance: no result depends on it.
MORAINE_KERNEL(kSortThreads, 1) sort_into_jobs(SortArguments arguments) {
  __shared__ int next_pick;
  __shared__ int next_job;
  int* counters = dynamic_shared<int>();
  int* firsts = counters + arguments.expert_count;
  const int selected = arguments.selected.count();
  pdl_wait();
  if (thread() == 0) next_pick = next_job = 0;
  for (int expert = thread(); expert < arguments.expert_count; expert += kSortThreads) counters[expert] = 0;
  __syncthreads();
  for (int choice = thread(); choice < selected; choice += kSortThreads)
    atomicAdd(&counters[arguments.selected.experts[choice]], 1);
  __syncthreads();

  for (int turn = 0; turn < kTurns; ++turn) {
    for (int expert = thread(); expert < arguments.expert_count; expert += kSortThreads) {
      const int count = counters[expert];
      if (turn_of(count) != turn) continue;
      const int first = firsts[expert] = atomicAdd(&next_pick, count);
      ExpertJob* job = arguments.jobs + atomicAdd(&next_job, ceil_div(count, ExpertJob::kMaxRows));
      std::byte* weights = arguments.experts + expert * arguments.expert_bytes;
      for (int done = 0; done < count; done += ExpertJob::kMaxRows)
        *job++ = {weights, nullptr, first + done, min(count - done, int{ExpertJob::kMaxRows})};
    }
    __syncthreads();
  }
  for (int job = next_job + thread(); job < arguments.job_capacity; job += kSortThreads) arguments.jobs[job] = {};
  for (int choice = thread(); choice < selected; choice += kSortThreads) {
    arguments.order[atomicAdd(&firsts[arguments.selected.experts[choice]], 1)] = choice;
  }
}

constexpr int kMixThreads = 64;

struct MixArguments {
  compute::Mixture mixture;
  compute::Rows residual;
};

MORAINE_DEVICE void add_scaled(Four& sum, float scale, const Four& values) {
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) sum[i] = fmaf(scale, values[i], sum[i]);
}

MORAINE_KERNEL(kMixThreads, 1) mix_row(MixArguments arguments) {
  constexpr int kInFlight = 10;  // A row in host memory takes microseconds to come: ask for them all together.
  const compute::Mixture& mixture = arguments.mixture;
  const int row = static_cast<int>(blockIdx.x);
  const int column = (static_cast<int>(blockIdx.y) * kMixThreads + thread()) * 4;
  pdl_trigger();
  pdl_wait();
  if (column >= arguments.residual.width) return;
  Four residual = mixture.add ? pack_at<4>(arguments.residual.row(row) + column) : Four{};
  const bool has_shared = mixture.shared.data != nullptr;
  const Four shared = has_shared ? pack_at<4>(mixture.shared.row(row) + column) : Four{};

  Four sum{};
  const int end = (row + 1) * mixture.selected.used;
  for (int first = row * mixture.selected.used; first < end; first += kInFlight) {
    const float* places[kInFlight];
    float weights[kInFlight];
    Four outputs[kInFlight];
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int choice = min(first + i, end - 1);
      const int host_row = mixture.host_rows != nullptr ? mixture.host_rows[choice] : 0;
      places[i] = (host_row != 0 ? mixture.host_outputs : mixture.outputs.data) +
                  static_cast<size_t>(host_row != 0 ? host_row - 1 : choice) * mixture.outputs.width;
      weights[i] = mixture.selected.weights[choice];
    }
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) outputs[i] = load_fresh(&pack_at<4>(places[i] + column));
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i < end) add_scaled(sum, weights[i], outputs[i]);
    }
  }
  if (has_shared) add_scaled(sum, shared_weight(mixture, row), shared);
  add_scaled(residual, mixture.scale, sum);
  pack_at<4>(arguments.residual.row(row) + column) = residual;
}

}  // namespace

void route(const Queue& queue, compute::Rows scores, compute::SelectedExperts selected) {
  if (scores.width > kMaxExperts || selected.used > kLanes) {
    fail("The GPU selects at most {} of {} experts, not {} of {}. Use --gpus none.", kLanes, kMaxExperts, selected.used,
         scores.width);
  }
  const size_t shared_bytes = (sizeof(uint64_t) + sizeof(uint32_t)) * scores.width;
  launch(queue, route_row, with_pdl(queue, {{scores.count}, kRouteThreads, shared_bytes}),
         RouteArguments{scores, selected});
}

compute::ExpertJobs make_jobs(const Queue& queue, compute::Scratch& scratch, compute::SelectedExperts selected,
                              const std::byte* experts, size_t expert_bytes, int expert_count) {
  const int capacity = ExpertJob::most_for(selected.count(), expert_count);
  const SortArguments arguments = {
      selected, const_cast<std::byte*>(experts),    expert_bytes, expert_count, scratch.take<ExpertJob>(capacity),
      capacity, scratch.take<int>(selected.count())};
  launch(queue, sort_into_jobs, with_pdl(queue, {{1}, kSortThreads, 2 * sizeof(int) * expert_count}), arguments);
  return {arguments.jobs, capacity, arguments.order};
}

void mix(const Queue& queue, const compute::Mixture& mixture, compute::Rows residual) {
  launch(queue, mix_row, with_pdl(queue, {{residual.count, ceil_div(residual.width, kMixThreads * 4)}, kMixThreads}),
         MixArguments{mixture, residual});
}

}  // namespace moraine::gpu
