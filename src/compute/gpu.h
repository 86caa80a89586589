#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "compute/arena.h"
#include "compute/rehearsal.h"

namespace moraine::compute {

/// How a step's graph waits for the host.
enum class Handoff {
  kAuto,  ///< `kSpin`, unless the start-up check finds that it does not work.
  kSpin,  ///< One graph, whose kernels spin on a flag in host memory.
  kSync,  ///< The graph is cut at each wait, and the host launches the segments.
};

/// Which kernels multiply matrix tiles.
enum class Kernels {
  kAuto,      ///< Tensor cores, if the device has them and they pass the start-up check.
  kPortable,  ///< The portable fallback: byte dot products and plain arithmetic.
};

constexpr std::string_view name_of(Handoff handoff) {
  return handoff == Handoff::kAuto ? "auto" : handoff == Handoff::kSpin ? "spin" : "sync";
}
constexpr std::string_view name_of(Kernels kernels) { return kernels == Kernels::kAuto ? "auto" : "portable"; }

struct GpuOptions {
  Handoff handoff = Handoff::kAuto;
  Kernels kernels = Kernels::kAuto;
};

/// A copy between the GPU and pinned host memory. Addresses are multiples of 16, and both sides have room for the size
/// rounded up to 16.
struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

/// A device across PCIe, which is called its link here. Kernels can address memory from `allocate_host` by its host
/// address.
class Gpu : public RehearsingDevice {
 public:
  /// The options in force. The handoff is never `kAuto`, and `Kernels::kAuto` means that tensor cores are used.
  virtual GpuOptions options() const = 0;
  /// Goes on with `Handoff::kSync`, under which no step throws `StepTimedOut`. Not during a pass.
  virtual void stop_spinning() = 0;

  /// What the process holds on the GPU before `reserve`: the driver's context and the kernels.
  virtual uint64_t overhead_bytes() const = 0;
  virtual uint64_t free_bytes() const = 0;
  /// Takes the one allocation from which all of the device's memory is then served.
  virtual void reserve(uint64_t bytes) = 0;
  virtual Arena& arena() = 0;

  /// Pins host memory, for as long as the returned buffer lives. Throws `Error` if the driver refuses. Not during a
  /// pass.
  virtual Buffer pin(Buffer memory, size_t bytes) = 0;
  /// Where kernels find a byte that `pin` has pinned, as `ExpertJob::source` needs it. HIP may give it a second
  /// address. Transfers take the host's.
  virtual const std::byte* mapped(const std::byte* pinned) const = 0;

  /// True while a program runs only to learn how much scratch memory it takes. Operations then do nothing.
  virtual bool is_rehearsing() const = 0;
  /// Takes the scratch memory for this step now. Taken later, it would lie below the KV pages of that moment and keep
  /// the expert cache from regaining their room. Throws `DeviceFull`.
  virtual void reserve_for_step(const Program& program) = 0;

  static constexpr int kMaximaColumns = 128;
  /// An operation: the largest of each so many columns, or NaN if any is. `maxima` may be from `allocate_host`.
  virtual void find_block_maxima(Rows rows, Rows maxima) = 0;

  // A step's exchanges with the host, replayed with the step.

  /// Copies to the host. Host tasks added after this wait for the copies.
  virtual void send(std::span<const Copy> copies) = 0;
  /// Adds a task that the calling thread runs during each replay, while the GPU goes on.
  virtual void on_host(std::function<void()> task) = 0;
  /// The GPU waits for the host tasks added so far, then copies from the host.
  virtual void receive(std::span<const Copy> copies) = 0;
  /// How many steps have been abandoned midway. In such a step, what host tasks asked of the GPU may not have happened.
  virtual uint64_t failed_steps() const = 0;

  /// An operation: copies to pinned host memory.
  virtual void start_download(const Copy& copy) = 0;

  // Bulk transfers on a second stream, outside decode steps or from their host tasks. They run in order, but do not
  // wait for queued operations. The caller must ensure that none of those uses the memory that a transfer writes.

  virtual void prefetch(const Copy& copy) = 0;
  /// The bytes of the transfers that have yet to arrive.
  virtual size_t prefetch_backlog() = 0;
  /// Blocks the calling thread until all transfers have arrived, but for the last so many bytes.
  void drain_prefetches(size_t but_bytes = 0) {
    while (prefetch_backlog() > but_bytes) std::this_thread::yield();
  }
  /// Operations called from now on wait for the transfers started so far.
  virtual void await_prefetches() = 0;
  /// Returns a function that waits for the operations called so far, and for no later ones.
  virtual std::function<void()> bookmark() = 0;
  /// Whether `finish` would return at once.
  virtual bool is_idle() = 0;
  /// The host waits for all operations called so far.
  virtual void finish() = 0;
};

struct GpuInfo {
  std::string name;
  uint64_t memory_bytes = 0;
  bool integrated = false;  ///< Its memory is unified with RAM: what it holds, the host lacks.
  bool has_tensor_cores = false;
  std::string architecture;  ///< As `MORAINE_GPU` names it: `sm_89`, `gfx1201`.
  std::string pci_address;   ///< As Linux names it: `0000:3b:00.0`. Empty if unknown.
  std::string driver;        ///< Its name and version.
  std::string unusable;      ///< If not empty, sentences that say why it cannot be opened.
  int multiprocessors = 1;
};

/// What a GPU module offers: one vendor's devices.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;
  /// Those that the vendor's `*_VISIBLE_DEVICES` variables leave; none without a driver. Creates no context.
  virtual std::vector<GpuInfo> devices() = 0;
  virtual std::unique_ptr<Gpu> open(int index, const GpuOptions& options) = 0;
};

}  // namespace moraine::compute

/// A module's one export. Returns null unless `build_id` is the module's own `compute::build_id()`.
extern "C" __attribute__((visibility("default"))) moraine::compute::GpuBackend* moraine_gpu_backend(
    const char* build_id);
