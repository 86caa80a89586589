#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "experts/cache.h"
#include "experts/cpu_queue.h"
#include "experts/exclusive_policy.h"
#include "experts/expert_gpu.h"
#include "experts/lookahead.h"
#include "experts/mailbox.h"
#include "experts/row_splitter.h"
#include "experts/splitter.h"
#include "experts/store.h"
#include "experts/uploader.h"

namespace moraine::experts {

/// The hottest experts are in the GPU's spare memory, and the others in the host cache or on disk. The GPU sends each
/// layer's selected experts to the host, which answers with the GPU's jobs: the hits, and the misses that are to cross
/// the link and stay in the cache. The CPU computes the other misses where they lie, as may a further GPU.
/// No kernel may read or write what a transfer has yet to write.
class TieredStore final : public Store {
 public:
  struct Options {
    Rates rates;
    int max_rows;                ///< Of a batch.
    size_t exclusive_bytes = 0;  ///< The VRAM for experts that the host cache does not hold too.
    ExpertGpu* expert_gpu = nullptr;
  };

  /// If the host cache has no room for all experts, the GPU must use `Handoff::kSync`.
  TieredStore(compute::Gpu& gpu, compute::Cpu& cpu, HostCache& host_cache, const Options& options);
  ~TieredStore() override;

  void request(int layer, const compute::Batch& batch, const compute::ExpertWork& work) override;
  compute::Mixture collect(int layer, const compute::Batch& batch, const compute::ExpertWork& work) override;
  Counters take_counters(uint64_t rows) override;
  uint64_t cache_bytes() const override;
  void add_to(Survey& survey) const override;

 private:
  const Layer& layer() const { return host_cache_.layers()[layer_]; }
  std::byte* address(int slot) const { return gpu_.arena().spare() + cache_.offset(slot); }

  void preload();
  void forget_after_failure();
  void assign(int layer, int rows);
  void add_gpu_jobs(const Use& use, int slot, const std::byte* source);
  void give_to_host(const Use& use, uint64_t Counters::* tier);
  void write_gpu_jobs();
  void compute_on_cpu();
  void start_expert_gpu(compute::Operand input);
  void finish_expert_gpu();
  bool is_on_expert_gpu(int index, int expert) const;
  void settle(bool is_prompt);
  void read_ahead(int index, std::span<const int> guesses, bool is_prompt);
  void start_transfer(int slot, ExpertId id, const std::byte* source);
  void start_piece(const compute::Copy& copy, bool is_pinned);
  double queued_experts(int index);

  // In tiered_step.cpp.
  void request_step(int layer, int rows, const compute::ExpertWork& work, std::span<const compute::Copy> copies);
  void collect_step(int layer, const compute::ExpertWork& work, const Orders& on_host, const Orders& on_gpu);
  void order_step(int index, int rows);
  size_t link_share(bool has_guesses);
  void bring_across(const Use& use, int slot);
  void keep_guesses();
  void tend_tiers();
  int allowance(double lead) const;
  void prefetch_guesses(int budget);
  void prefetch_beside_cpu();
  bool have_fetches_crossed() const;
  void prefetch_when_free();
  void end_step_layer();
  void tend_expert_gpu();

  // In tiered_long_transfers.cpp.
  bool has_long_transfers(int index) const;
  bool splits_rows(int index) const;
  void start_step_transfer(int slot, ExpertId id, const std::byte* source);
  void bridge_transfers();
  size_t spare_last_transfer(ExpertId id, size_t later_bytes);

  // In tiered_prompt.cpp.
  struct PromptLayer {
    const compute::ExpertWork& work;
    const Orders& on_gpu;
  };
  /// Jobs that the GPU has been given, and whose slots are still held.
  struct Wave {
    std::function<void()> await;
    std::vector<int> slots;
  };
  void read_ahead_for_prompt(int index, int rows);
  void fetch_guesses(int index);
  void order_prompt(int index, int rows);
  void stream_prompt(const compute::ExpertWork& work, const Orders& on_gpu);
  void launch_cached(const PromptLayer& target);
  void share_misses(const PromptLayer& target);
  void stream_from_disk(const PromptLayer& target);
  void launch_all(std::span<const Use> uses, const PromptLayer& target, uint64_t Counters::* tier);
  size_t launch_wave(std::span<const Use> uses, const PromptLayer& target, uint64_t Counters::* tier);
  std::optional<int> await_slot(int expert);
  void launch_jobs(const PromptLayer& target, std::vector<int> slots);

  compute::Gpu& gpu_;
  compute::Cpu& cpu_;
  HostCache& host_cache_;
  ExpertGpu* expert_gpu_;  ///< May be null.
  Mailbox mailbox_;
  Uploader uploader_;
  Splitter splitter_;
  RowSplitter row_splitter_;
  GuessBudget guess_budget_;
  std::vector<int> guesses_;  ///< At the experts that the next layer of a step will select, row by row.
  Cache cache_;
  ExclusivePolicy exclusive_;
  Variety variety_;
  Counters counters_;
  uint64_t failed_steps_ = 0;
  std::vector<std::vector<float>> prompt_uses_;  ///< By layer and expert: how often recent prompts selected it.

  // The layer in hand.
  int layer_ = 0;
  int rows_ = 0;
  bool is_settled_ = true;
  Orders orders_;
  Demand demand_;
  std::vector<std::pair<Use, int>> cached_;  ///< With their slots.
  std::vector<Use> hits_;                    ///< Those of them that did not cross on a guess.
  std::vector<Use> misses_;
  std::vector<Use> for_link_;
  std::vector<Use> from_disk_;
  size_t requested_ = 0;  ///< In a prompt, so many of `from_disk_` have a slot in the host cache.
  std::vector<compute::ExpertJob> gpu_jobs_;
  size_t launched_jobs_ = 0;  ///< In a prompt.
  std::deque<Wave> waves_;    ///< Likewise, the oldest first.
  CpuQueue for_cpu_;
  int host_selected_ = 0;
  Stopwatch since_orders_;
  size_t ordered_bytes_ = 0;                ///< That a step's kernels fetch.
  double cpu_time_ = 0;                     ///< Of a step's misses, in the time that an expert takes on the link.
  std::optional<ExpertId> last_in_pieces_;  ///< If its transfer is the latest, and its layer has yet to wait for it.
  bool is_swapping_ = false;
  std::vector<bool> fetched_ahead_;  ///< By expert, before the layer's selected experts were known.
};

}  // namespace moraine::experts
