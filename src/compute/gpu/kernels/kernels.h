#pragma once

// The launchers of all kernels. They only queue work, and may take scratch memory that the caller gives back.

#include <cstdint>
#include <span>

#include "compute/gpu.h"
#include "compute/gpu/kernels/products.h"
#include "compute/gpu/kernels/row_limits.h"
#include "compute/gpu/kernels/tile_variants.h"
#include "compute/gpu/vendor/runtime.h"
#include "compute/operation_cost.h"

namespace moraine::compute {
struct AddNormalised;
struct NormaliseStreams;
struct ReadStreams;
}  // namespace moraine::compute

namespace moraine::gpu {

using runtime::Queue;

void normalise(const Queue& queue, compute::Rows in, const float* weight, float epsilon, compute::Operand out);
/// Routines that every layer runs, and that take half as long on these kernels as on the generic one of `run`.
void normalise(const Queue& queue, const compute::NormaliseStreams& work);
void normalise(const Queue& queue, const compute::ReadStreams& work);
void normalise(const Queue& queue, const compute::AddNormalised& work);
inline constexpr int kWidestAddedNorm = 8192;  ///< The widest row that the kernel for `AddNormalised` takes.
/// Whether a routine that is a sequence of other operations has one kernel for them all.
bool is_fused(const Queue& queue, const compute::Routine& routine);
void run(const Queue& queue, compute::Scratch& scratch, const compute::Routine& routine);

/// A few rows times weights of any types. It takes no `products.hidden`.
void multiply_rows(const Queue& queue, Products products);
bool fits_step_tiles(const Queue& queue, Products products);
/// The same on tensor cores, for products that fit.
void multiply_step_tiles(const Queue& queue, Products products);
/// Turns the gate's products in `products.hidden` into their activation with `ups`.
void gate_rows(const Queue& queue, const Products& products, compute::Rows ups);
/// Any number of rows times quantised weights. With `products.hidden` but no `products.up`, the one matrix is an up
/// matrix, and `hidden` already holds the gate's products.
void multiply_quantised_tiles(MatrixTiles, const Queue& queue, Products products);
void multiply_quantised_tiles(PortableTiles, const Queue& queue, Products products);
/// Does the same faster for a long prompt and dense weights, or else returns false.
bool multiply_panels(const Queue& queue, compute::Scratch& scratch, Products products);
inline constexpr int kLeastPanelRows = 385;
void multiply_float_tiles(const Queue& queue, const Products& products);
/// The same for dense F16 or BF16 weights whose rows are whole groups, with the inputs rounded to their format.
void multiply_half_tiles(const Queue& queue, const Products& products);

void attend(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch,
            const compute::Attention& attention, const compute::AttentionInput& in, compute::Operand out);
void select(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch,
            const compute::Indexer& indexer);
/// In prefill, if KV pages may lie in RAM, copies the `bytes` at `offset` of each page to scratch memory. Returns a
/// batch whose page table names the copies, and sets `offset` to 0. Otherwise it changes nothing.
compute::Batch copy_kv_to_vram(const Queue& queue, compute::Scratch& scratch, compute::Batch batch, size_t& offset,
                               size_t bytes);
void delta_net(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch, const compute::DeltaNet& net,
               const compute::DeltaNetInput& in, compute::Operand out);

void route(const Queue& queue, compute::Rows scores, compute::SelectedExperts selected);
/// Groups the rows by selected expert, for a layer whose experts all lie one after another in VRAM.
compute::ExpertJobs make_jobs(const Queue& queue, compute::Scratch& scratch, compute::SelectedExperts selected,
                              const std::byte* experts, size_t expert_bytes, int expert_count);
void mix(const Queue& queue, const compute::Mixture& mixture, compute::Rows residual);

void find_block_maxima(const Queue& queue, compute::Rows rows, compute::Rows maxima);

/// The time and the bytes of each part of a profile so far, in VRAM. It starts as zeros.
struct Tally {
  uint64_t ticks[compute::kParts];
  uint64_t bytes[compute::kParts];
  uint64_t since;  ///< When the current part began.
  int part;
};

/// Ends the tally's current part, counts `dense_bytes` that were read before, and begins the next.
void turn_tally(const Queue& queue, Tally* tally, uint64_t dense_bytes, const compute::OperationCost& next);

/// Counters in pinned host memory through which a step and the host wait for each other. Each has its own cache line.
struct Flags {
  static constexpr uint32_t kAbandoned = ~0U;

  alignas(64) uint32_t sent;      ///< The GPU's sends so far.
  alignas(64) uint32_t answered;  ///< The host's tasks so far, or `kAbandoned`.
  alignas(64) uint32_t timed_out;
};

struct Channel {
  Flags* flags;
  /// In VRAM. Set when a step is abandoned or times out; until it is cleared, the GPU sends nothing and receives zeros.
  uint32_t* closed;
  /// How long a kernel waits for the host: half the time after which a display driver resets the GPU.
  uint64_t patience_nanoseconds = 1'000'000'000;
};

/// Copies, then sets `flags->sent` to `count`.
void send(const Queue& queue, std::span<const compute::Copy> copies, Channel channel, uint32_t count);
/// Waits until `flags->answered` reaches `count`, then copies.
void receive(const Queue& queue, std::span<const compute::Copy> copies, Channel channel, uint32_t count);

}  // namespace moraine::gpu
