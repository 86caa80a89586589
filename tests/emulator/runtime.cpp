// compute/gpu/vendor/runtime.h on the CPU. It waits where CUDA waits and refuses what CUDA refuses.

#include "compute/gpu/vendor/runtime.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "compute/gpu/architectures.h"
#include "compute/wddm.h"
#include "emulator/address_map.h"
#include "emulator/intrinsics.h"
#include "emulator/poison.h"
#include "emulator/worker.h"
#include "platform/pages.h"
#include "platform/process.h"

namespace moraine::gpu::runtime {

using emulator::Multiprocessor;
using emulator::Traits;
using emulator::Worker;

struct GraphObject {
  std::vector<Worker::Job> jobs;
};

struct StreamObject {
  Traits traits = Traits::current();
  Worker worker{traits.wddm};
  Graph recording;
  bool is_branch = false;

  void add(Worker::Job job) {
    if (recording) return recording->jobs.push_back(std::move(job));
    worker.add(std::move(job));
  }
};

namespace {

constexpr uint64_t kMemoryBytes = 2 * kGiB;

struct Machine {
  emulator::AddressMap reachable;  ///< Device memory and pinned memory.
  std::atomic<uint64_t> allocated = 0;
  std::mutex mutex;
  std::vector<std::weak_ptr<StreamObject>> streams;
  std::map<const std::byte*, const std::byte*> second_addresses;
};

/// Never destroyed, since a device may be closed while the program exits.
Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

/// Takes memory from the GPU's reach once the work queued so far is done.
void withdraw(const std::byte* memory) {
  std::unique_lock lock(machine().mutex);
  const auto streams = machine().streams;
  lock.unlock();
  for (const auto& weak : streams) {
    if (const Stream stream = weak.lock()) stream->worker.wait(stream->worker.added());
  }
  machine().reachable.remove(memory);
}

/// Brings host memory within the GPU's reach, for as long as the result lives.
compute::Buffer reach(compute::Buffer memory, size_t bytes) {
  if (bytes == 0 || !machine().reachable.add(memory.get(), bytes))
    fail("The GPU failed to pin RAM: it is empty or already pinned.");
  std::byte* const start = memory.get();
  return {start, [memory = std::move(memory)](std::byte* owned) { withdraw(owned); }};
}

/// Maps whole pages once more, for kernels. Only shared pages can be, so they are first replaced by such.
compute::Buffer with_second_address(const compute::Buffer& pinned, size_t bytes) {
  void* const shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::memcpy(shared, pinned.get(), bytes);
  if (mremap(shared, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pinned.get()) == MAP_FAILED)
    fail("The GPU failed to pin RAM: it does not start at a page.");
  const compute::Buffer second =
      reach({static_cast<std::byte*>(shared), [bytes](std::byte* start) { munmap(start, bytes); }}, bytes);
  const std::lock_guard lock(machine().mutex);
  machine().second_addresses[pinned.get()] = second.get();
  return {pinned.get(), [pinned, second](std::byte* start) {
            const std::lock_guard held(machine().mutex);
            machine().second_addresses.erase(start);
          }};
}

bool is_pageable(const void* memory, size_t bytes) {
  const size_t room = machine().reachable.room_at(memory);
  if (room != 0 && room < bytes) fail("The GPU failed to copy memory: it ends {} bytes too early.", bytes - room);
  return room == 0;
}

void refuse_while_recording(const Stream& stream, const char* action) {
  if (stream->recording) fail("The GPU cannot {} while it records a graph.", action);
}

}  // namespace

std::vector<compute::GpuInfo> devices() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return {};
  const Traits traits = Traits::current();
  const std::string architecture = traits.foreign ? "foreign" : "emulated";
  return {{.name = "Emulated GPU",
           .memory_bytes = kMemoryBytes,
           .integrated = true,
           .has_tensor_cores = traits.rdna != 0,
           .architecture = architecture,
           .driver = Traits::words().empty() ? "Emulator" : "Emulator " + Traits::words(),
           .unusable = lack_of_code(architecture, "emulated")}};
}

void check_kernels(int device) {
  if (device < 0 || device >= static_cast<int>(devices().size())) fail("The GPU emulator has no device {}.", device);
}

Memory memory(int /*device*/) { return {kMemoryBytes - machine().allocated, kMemoryBytes, 0}; }

Pace pace(int /*device*/) {
  const Traits traits = Traits::current();
  return {1, traits.slow ? Traits::kSlowPace : Pace{}.multiply_adds, traits.shared_bytes(), true};
}

compute::Buffer allocate(int device, size_t bytes) {
  if (bytes > memory(device).free && !Traits::current().wddm)
    fail("The GPU failed to allocate its memory (lower --vram): out of memory.");
  const compute::Buffer pages = emulator::allocate_poisoned(bytes);
  machine().reachable.add(pages.get(), bytes);
  machine().allocated += bytes;
  return {pages.get(), [pages, bytes](std::byte* owned) {
            withdraw(owned);
            machine().allocated -= bytes;
          }};
}

compute::Buffer allocate_host(int /*device*/, size_t bytes) { return reach(platform::allocate_pages(bytes), bytes); }

const std::byte* mapped(int /*device*/, std::byte* start) {
  const std::lock_guard lock(machine().mutex);
  const auto found = machine().second_addresses.find(start);
  return found != machine().second_addresses.end() ? found->second : start;
}

compute::Buffer pin(int /*device*/, compute::Buffer memory, size_t bytes) {
  if (Traits::current().unpinnable) fail("The GPU failed to pin RAM: operation not supported.");
  const compute::Buffer pinned = reach(std::move(memory), bytes);
  return Traits::current().aliased ? with_second_address(pinned, bytes) : pinned;
}

Stream create_stream(int /*device*/) {
  Stream stream = std::make_shared<StreamObject>();
  const std::lock_guard lock(machine().mutex);
  std::erase_if(machine().streams, [](const auto& weak) { return weak.expired(); });
  machine().streams.push_back(stream);
  return stream;
}

void copy(const Stream& stream, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const bool waits = is_pageable(to, bytes);
  if (is_pageable(from, bytes) && !stream->recording) {
    const auto* const source = static_cast<const std::byte*>(from);
    stream->add([to, staged = std::vector(source, source + bytes)](Multiprocessor&) {
      std::memcpy(to, staged.data(), staged.size());
    });
  } else {
    stream->add([=](Multiprocessor&) { std::memcpy(to, from, bytes); });
  }
  if (waits) finish(stream);
}

void zero(const Stream& stream, void* memory, size_t bytes) {
  if (bytes == 0) return;
  if (machine().reachable.room_at(memory) < bytes) fail("The GPU failed to clear memory: it is out of its reach.");
  stream->add([=](Multiprocessor&) { std::memset(memory, 0, bytes); });
}

void order_after(const Stream& stream, const Stream& other) {
  if (other->recording && (!stream->recording || stream->is_branch)) {
    if (!std::exchange(stream->is_branch, true)) begin_graph(stream);
    return;
  }
  // A branch runs as late as it may, which is where a missing wait shows.
  if (std::exchange(other->is_branch, false)) {
    const Graph branch = end_graph(other);
    for (Worker::Job& job : branch->jobs) stream->add(std::move(job));
    return;
  }
  refuse_while_recording(stream, "order its streams");
  stream->add([other, count = other->worker.added()](Multiprocessor&) { other->worker.wait(count); });
}

void finish(const Stream& stream) {
  refuse_while_recording(stream, "wait for a stream");
  stream->worker.wait(stream->worker.added());
  stream->worker.check();
  if (Traits::current().lost) fail("The GPU failed to finish its work: it has fallen off the bus.");
}

bool is_idle(const Stream& stream) {
  refuse_while_recording(stream, "query a stream");
  const bool idle = stream->worker.is_idle();
  stream->worker.check();
  return idle;
}

struct EventObject {
  Stream stream;
  uint64_t jobs = 0;
};

Event create_event(int /*device*/) { return std::make_shared<EventObject>(); }

void record(const Stream& stream, const Event& event) {
  refuse_while_recording(stream, "record an event");
  *event = {stream, stream->worker.added()};
}

bool has_passed(const Event& event) {
  event->stream->worker.check();
  return event->stream->worker.has_ended(event->jobs);
}

void begin_graph(const Stream& stream) {
  refuse_while_recording(stream, "begin a graph");
  stream->recording = std::make_shared<GraphObject>();
}

Graph end_graph(const Stream& stream) {
  if (!stream->recording) fail("The GPU cannot end a graph that was not begun.");
  return std::exchange(stream->recording, nullptr);
}

void launch(const Stream& stream, const Graph& graph) {
  refuse_while_recording(stream, "launch a graph");
  stream->add([graph](Multiprocessor& multiprocessor) {
    for (const Worker::Job& job : graph->jobs) job(multiprocessor);
  });
}

}  // namespace moraine::gpu::runtime

namespace moraine::emulator {

std::string Traits::words() { return platform::environment_variable(kVariable); }

Traits Traits::current() {
  const auto has = [all = words()](const char* word) { return all.find(word) != std::string::npos; };
  return {.rdna = has("rdna3") ? 3 : (has("rdna4") ? 4 : 0),
          .wrong_matrix = has("wrong-matrix"),
          .wrong_exp = has("wrong-exp"),
          .deaf = has("deaf"),
          .slow = has("slow"),
          .foreign = has("foreign"),
          .roomy = has("roomy"),
          .cramped = has("cramped"),
          .wave64 = has("wave64"),
          .aliased = has("aliased") || compute::follows_wddm(),
          .unpinnable = has("unpinnable"),
          .lost = has("lost"),
          .wddm = compute::follows_wddm()};
}

void wait_for_event(const gpu::runtime::Stream& stream, const gpu::runtime::Event& event) {
  gpu::runtime::refuse_while_recording(stream, "wait for an event");
  stream->add([place = *event](Multiprocessor&) { place.stream->worker.wait(place.jobs); });
}

void launch_kernel(const gpu::runtime::Stream& stream, const gpu::runtime::Blocks& blocks,
                   std::function<void()> kernel) {
  constexpr int kMaxGridSide = 65535;
  const auto [x, y, z] = blocks.grid;
  if (x < 1 || y < 1 || z < 1 || y > kMaxGridSide || z > kMaxGridSide || blocks.threads < 1 ||
      blocks.threads > kMaxThreads || blocks.shared_bytes > stream->traits.shared_bytes()) {
    fail("The GPU cannot launch {} x {} x {} blocks of {} threads with {} bytes of shared memory.", x, y, z,
         blocks.threads, blocks.shared_bytes);
  }
  stream->add([traits = stream->traits, blocks, kernel = std::move(kernel)](Multiprocessor& multiprocessor) {
    multiprocessor.run(traits, blocks, kernel);
  });
}

}  // namespace moraine::emulator
