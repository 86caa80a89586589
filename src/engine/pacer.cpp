#include "engine/pacer.h"

#include <algorithm>
#include <cmath>

#include "compute/tensors.h"

namespace moraine::engine {
namespace {

using compute::kPageTokens;

/// Decoding jobs get so much time for each second of a chunk: a quarter of all.
constexpr double kStepShare = 1.0 / 3;
/// Every chunk moves all experts, however short it is. Where that alone takes too long, chunks must not dwindle, so
/// they stay at least the full size over these: beside other jobs, and for a lone job that runs from RAM.
constexpr int kSharedDivisor = 8;
constexpr int kLoneCpuDivisor = 4;

}  // namespace

Pacer::Pacer(int full, double seconds, bool moves_experts)
    : full_(full),
      seconds_(seconds),
      least_alone_(moves_experts || std::isinf(seconds) ? full : full / kLoneCpuDivisor),
      timely_(full / kLoneCpuDivisor),
      fitting_(full) {}

int Pacer::chunk(bool is_shared) const {
  const int tokens = std::min(std::max(timely_, is_shared ? full_ / kSharedDivisor : least_alone_), fitting_);
  return std::max(tokens / kPageTokens, 1) * kPageTokens;
}

void Pacer::note_chunk(int tokens, double seconds, bool was_oldest) {
  owed_to_steps_ = seconds * kStepShare;
  overtaken_ = was_oldest ? 0 : overtaken_ + seconds;
  const int estimate = static_cast<int>(std::min<double>(full_, tokens * seconds_ / std::max(seconds, 1e-9)));
  // A short chunk is slow for its size, so one that was in time is no reason to shrink.
  timely_ = seconds > seconds_ ? estimate : std::max(timely_, estimate);
}

bool Pacer::shrink() {
  if (fitting_ <= kPageTokens) return false;
  fitting_ /= 2;
  return true;
}

}  // namespace moraine::engine
