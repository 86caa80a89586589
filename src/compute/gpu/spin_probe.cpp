#include "compute/gpu/spin_probe.h"

#include "base/error.h"
#include "compute/gpu/pinned.h"
#include "compute/gpu/recording.h"

namespace moraine::gpu {

bool can_spin(int device, const runtime::Stream& stream, Channel channel) {
  constexpr int kAttempts = 3;  // On a busy machine the host may simply be late.
  constexpr uint32_t kRounds = 4;
  constexpr size_t kBytes = 16;
  channel.patience_nanoseconds = 200'000'000;

  // A number goes round, and the host adds one each time. A stale copy in either direction leaves it short.
  const compute::Buffer on_device = runtime::allocate(device, kBytes);
  const compute::Buffer on_host = allocate_pinned(device, 2 * kBytes);
  auto* const question = reinterpret_cast<uint32_t*>(on_host.get());
  auto* const answer = reinterpret_cast<uint32_t*>(on_host.get() + kBytes);
  const compute::Copy out = {question, on_device.get(), kBytes};
  const compute::Copy in = {on_device.get(), answer, kBytes};
  Recording recording({stream}, channel, compute::Handoff::kSpin);
  recording.record([&] {
    for (uint32_t round = 0; round < kRounds; ++round) {
      recording.send({&out, 1});
      recording.on_host([=] { *answer = *question + 1; });
      recording.receive({&in, 1});
    }
    recording.send({&out, 1});
  });

  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    runtime::zero(stream, on_device.get(), kBytes);
    try {
      recording.replay();
      return *question == kRounds;
    } catch (const Error&) {
      continue;
    }
  }
  return false;
}

}  // namespace moraine::gpu
