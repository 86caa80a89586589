#include "compute/device.h"

#include "compute/routines/routine.h"
#include "compute/stream_reading.h"

namespace moraine::compute {

void Device::read_streams(const Batch& batch, const StreamReading& gate) {
  const Scratch::Scope scope(scratch());
  const Operand normalised = scratch().operand(batch.count, gate.down.in);
  const Operand summary = scratch().operand(batch.count, gate.down.out);
  const Rows gates = scratch().rows(batch.count, gate.up.out);
  const Projection downwards[] = {{gate.down, {summary.values, gate.share()}},
                                  {gate.inject, {gate.strengths, gate.share()}}};
  const Projection upwards[] = {{gate.up, {gates}}};

  if (gate.result.data != nullptr) run(WriteStreams{gate.result, gate.strengths, gate.streams});
  run(NormaliseStreams{gate.streams, gate.width(), gate.norm, gate.epsilon, normalised});
  project(normalised, std::span(downwards, gate.inject.out > 0 ? 2 : 1));
  run(Silu{summary});
  project(summary, upwards);
  run(BlendStreams{normalised.values, gates, gate.out});
}

}  // namespace moraine::compute
