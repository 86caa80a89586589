#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/cpu/cpu.h"
#include "compute/gpu.h"
#include "experts/host_cache.h"

namespace moraine::experts {

/// A further GPU that runs no layer, and only holds and computes experts. To the stage's own GPU it is part of the
/// host, like the CPU. It has its own pinned memory, so it may be another vendor's.
///
/// No layer waits for its weights: only inputs and results cross its link in a layer's time. Its experts change in the
/// background, one at a time, and RAM gives up its copies of them first.
class ExpertGpu {
 public:
  /// In seconds a byte.
  struct Rates {
    double link;
    double ram;   ///< For an expert that is computed from RAM instead.
    double disk;  ///< For one that must be read first.
  };

  /// It takes all of `gpu`'s arena.
  ExpertGpu(compute::Gpu& gpu, compute::Cpu& cpu, HostCache& host_cache, const Rates& rates);
  ExpertGpu(const ExpertGpu&) = delete;
  ExpertGpu& operator=(const ExpertGpu&) = delete;
  ~ExpertGpu();

  const Cache& cache() const { return cache_; }
  bool holds(int layer, int expert) const;

  // One layer's calls, in their order.

  void begin(int layer);
  /// Takes those of `misses` that it will compute, and returns them. Its room for choices is limited and each expert
  /// spares one read, so the least used come first.
  std::span<const Use> take(std::vector<Use>& misses);
  bool has_taken() const { return choices_ > 0; }
  /// Copies the inputs of those choices that are among `input`: the rows from `first_row` on, in host memory.
  void gather(compute::Operand input, int first_row, const int* order);
  /// Starts on what it has taken, which must be something, once it has gathered from all rows.
  void start();
  /// Waits, and writes the results to the first rows of `outputs`, in the order in which the choices were taken.
  void finish(compute::Rows outputs);
  void note(const Demand& demand, int rows, bool is_prompt) { cache_.note(layer_, demand, rows, is_prompt); }

  /// Starts to copy one of the layer's experts from RAM, if the link is free and the expert is worth a slot. In a
  /// prompt it is worth only an empty one.
  void offer(int expert, bool is_prompt);
  /// Frees the slot of one of the layer's experts, if it has one.
  void drop(int expert);

 private:
  /// A layer's choices, one row for each, with the jobs that compute them. Laid out alike on the host and on the GPU.
  struct Batch {
    Batch(std::byte* memory, int choices, const Layer& layer);

    std::span<compute::ExpertJob> jobs;
    int* experts;
    compute::Operand input;
    compute::Rows outputs;
    size_t bytes;
  };
  /// What a layer's experts need besides their weights.
  struct Extras {
    const compute::ExpertScales* scales;
    compute::HiddenBiases biases;
  };

  template <class T>
  const T* put(const T* values, size_t count);
  size_t prepare();
  compute::Program program_for(int layer, int choices) const;
  std::byte* address(int slot) const { return gpu_.arena().spare() + cache_.offset(slot); }
  bool is_faster_for(const Use& use) const;
  void await_results();
  bool is_link_free();
  bool may_replace(int slot, int expert);

  compute::Gpu& gpu_;
  compute::Cpu& cpu_;
  HostCache& host_cache_;
  Rates rates_;
  std::vector<compute::Buffer> constants_;
  std::vector<Extras> extras_;  ///< By layer.
  const int* order_ = nullptr;  ///< 0, 1, 2 and so on, in VRAM.
  compute::Buffer on_host_;
  compute::Buffer on_gpu_;
  compute::Buffer staging_;  ///< Pinned, for the expert that is on its way.
  Cache cache_;
  std::optional<ExpertId> arriving_;

  int layer_ = 0;
  std::vector<Use> taken_;
  int choices_ = 0;
  bool is_running_ = false;
};

}  // namespace moraine::experts
