#pragma once

#include "compute/cpu/cpu.h"
#include "compute/gpu.h"
#include "plan/machine.h"
#include "platform/disk_queue.h"
#include "probe/prober.h"

namespace moraine::ranks {
class World;
}

namespace moraine::placement {

struct Settings : plan::Limits {
  compute::CpuOptions cpu{};
  compute::GpuOptions gpu{};
  platform::DiskMethod disk = platform::DiskMethod::kRing;
  probe::Options probes{};
  bool keeps_history = true;  ///< Of the experts' use, in the folder of `probes`.
  bool is_profiled = false;   ///< Whether to measure the limits that a profile is held against.
  /// The other ranks, under mpirun. `split` then has each rank's number of layers.
  ranks::World* world = nullptr;
  bool saves_state = false;  ///< Whether this process writes sequences' state to disk, and so needs all ranks'.
};

}  // namespace moraine::placement
