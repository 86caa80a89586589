#include "compute/gpu/kernels/delta_net.h"

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/half.h"

namespace moraine::gpu {
namespace {

using compute::DeltaNet;
using compute::RowMeta;

constexpr int kConvolveWarps = 4;

/// `strength` and `step` are a row's two projections for a head, the latter with its bias. `decay` is the head's
/// weight.
MORAINE_DEVICE Rates rates_from(float strength, float step, float decay) {
  const float softplus = step > 20.0F ? step : log1pf(quant::exp(step));
  return {quant::sigmoid(strength), decay * softplus};
}

/// Completes a head's convolution with its SiLU, scales a query or key, and stores it. A whole warp calls this.
template <int kPerLane>
MORAINE_DEVICE void store_convolved(const DeltaPass& pass, int row, int head, Pack<float, kPerLane> values) {
  const DeltaNet& net = pass.net;
  float* const to = pass.heads.row(row) + head * net.head_size;
  float squares = 0;
  MORAINE_UNROLL
  for (int i = 0; i < kPerLane; ++i) {
    values[i] = quant::silu(values[i]);
    squares = fmaf(values[i], values[i], squares);
  }
  if (head < 2 * net.key_heads) {
    float scale = 1.0F / sqrtf(sum_lanes(squares) + DeltaNet::kUnitEpsilon);
    if (head < net.key_heads) scale /= sqrtf(kPerLane * kLanes);
    MORAINE_UNROLL
    for (int i = 0; i < kPerLane; ++i) values[i] *= scale;
    if (pass.has_chunk_form) {
      Pack<uint16_t, kPerLane> halves;
      MORAINE_UNROLL
      for (int i = 0; i < kPerLane; ++i) halves[i] = quant::float_to_half(values[i]);
      reinterpret_cast<decltype(halves)*>(to)[lane()] = halves;
      return;
    }
  }
  pack_at<kPerLane>(to + lane() * kPerLane) = values;
}

/// The causal convolution, with a warp for each head of the queries, keys and values and each `kRows` rows of one run.
/// It triggers at once, so that `recur` can load the state while the projections that feed this kernel still run.
template <int kPerLane, int kRows>
MORAINE_KERNEL(kConvolveWarps* kLanes, 1)
convolve(DeltaPass pass) {
  using Values = Pack<float, kPerLane>;
  constexpr int kHistory = DeltaPass::kHistory;
  const DeltaNet& net = pass.net;
  const int first_row = static_cast<int>(blockIdx.x) * kRows;
  const int rows = kRows == 1 ? 1 : min(pass.batch.count - first_row, kRows);
  const int head = static_cast<int>(blockIdx.y) * kConvolveWarps + warp();
  const int value_head = head - 2 * net.key_heads;
  pdl_trigger();
  if (value_head >= net.value_heads) return pdl_wait();
  const int channel = head * net.head_size + lane() * kPerLane;
  Pack<float, DeltaNet::kTaps> taps[kPerLane];
  MORAINE_UNROLL
  for (int i = 0; i < kPerLane; ++i)
    taps[i] = pack_at<DeltaNet::kTaps>(net.convolution + (channel + i) * DeltaNet::kTaps);
  const int own_head = max(value_head, 0);
  const bool has_step = !net.decays_by_channel();
  const float decay = has_step ? net.decay[own_head] : 0;
  const float decay_bias = has_step ? net.decay_bias[own_head] : 0;
  const int rates_row = first_row + min(lane(), rows - 1);  // Each row's rates are one lane's work.
  const float* raw_rates = pass.in.rates.row(rates_row) + net.strength_column(own_head);

  int earlier_rows = 0;
  while (earlier_rows < kHistory && pass.batch.row_meta[first_row - earlier_rows].run_rows == 0) ++earlier_rows;
  const float* history = pass.history(pass.batch.row_meta[first_row]);
  MORAINE_UNROLL
  for (int back = 0; back < kHistory; ++back) {
    if (back >= earlier_rows) prefetch(history + back * net.channels() + channel);
  }
  pdl_wait();

  const float strength = raw_rates[0];
  const float step = has_step ? raw_rates[pass.values_per_key()] : 0;
  Values inputs[kHistory + kRows];
  MORAINE_UNROLL
  for (int i = 0; i < kHistory + kRows; ++i) {
    const float* from = kHistory - i <= earlier_rows ? pass.in.mixed.row(first_row + min(i - kHistory, rows - 1))
                                                     : history + (i + earlier_rows) * net.channels();
    inputs[i] = pack_at<kPerLane>(from + channel);
  }
  MORAINE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row >= rows) break;
    Values values{};
    MORAINE_UNROLL
    for (int i = 0; i < DeltaNet::kTaps * kPerLane; ++i) {
      const int tap = i / kPerLane, own = i % kPerLane;
      values[own] = fmaf(taps[own][tap], inputs[row + tap][own], values[own]);
    }
    store_convolved(pass, first_row + row, head, values);
  }
  if (value_head >= 0 && lane() < rows)
    pass.rates_of(rates_row, value_head) = rates_from(strength, step + decay_bias, decay);
}

/// So many threads share a column of a head's state, and the block loads the inputs of so many rows at once.
constexpr int kParts = 4;

/// One row's inputs to one head, and each part's share of what follows from them.
template <int kSize>
struct alignas(16) HeadRow {
  float query[kSize];
  float key[kSize];
  float value[kSize];
  float decays[kSize];  ///< Only in KDA.
  float recalled[kParts][kSize];
  float outputs[kParts][kSize];
  Rates rates;
};

/// The delta rule for one row, by the whole block: decays the state, corrects what it recalls for the key towards the
/// value, and reads it with the query.
template <int kSize, int kOwn>
MORAINE_DEVICE void absorb(HeadRow<kSize>& row, bool decays_by_channel, float (&state)[kOwn]) {
  const int part = thread() / kSize;
  const int column = thread() % kSize;
  const auto* query = &pack_at<4>(row.query + part * kOwn);
  const auto* key = &pack_at<4>(row.key + part * kOwn);
  if (decays_by_channel) {
    const auto* decays = &pack_at<4>(row.decays + part * kOwn);
    MORAINE_UNROLL
    for (int i = 0; i < kOwn; ++i) state[i] *= decays[i / 4][i % 4];
  }
  const float decay = quant::exp(row.rates.log_decay);
  float sum = 0;
  MORAINE_UNROLL
  for (int i = 0; i < kOwn; ++i) {
    state[i] *= decay;
    sum = fmaf(state[i], key[i / 4][i % 4], sum);
  }
  row.recalled[part][column] = sum;
  __syncthreads();

  float missing = row.value[column];
  MORAINE_UNROLL
  for (int i = 0; i < kParts; ++i) missing -= row.recalled[i][column];
  const float delta = row.rates.strength * missing;
  sum = 0;
  MORAINE_UNROLL
  for (int i = 0; i < kOwn; ++i) {
    state[i] = fmaf(key[i / 4][i % 4], delta, state[i]);
    sum = fmaf(state[i], query[i / 4][i % 4], sum);
  }
  row.outputs[part][column] = sum;
}

/// The step form. A block takes one value head through one run, with the state in registers.
///
/// Under PDL it loads the state before `pdl_wait`, so no kernel that may still be running may write this layer's state.
/// A commit that reuses its step's convolution needs nothing from the kernel ahead, which is another layer's commit. It
/// triggers at once and does not wait, so that all layers commit side by side. Only block (0, 0) waits, as its last
/// act: otherwise this kernel could end before those ahead of it, and the next would take them all for done.
template <int kPerLane, int kBlocksAtOnce>
MORAINE_KERNEL(kParts* kPerLane* kLanes, kBlocksAtOnce)
recur(DeltaPass pass) {
  constexpr int kSize = kPerLane * kLanes;
  constexpr int kOwn = kSize / kParts;
  __shared__ HeadRow<kSize> staged[kParts];
  const int head = static_cast<int>(blockIdx.x);
  const int first_row = static_cast<int>(blockIdx.y);
  const RowMeta meta = pass.batch.row_meta[first_row];
  const bool has_output = pass.out.values.data != nullptr;
  const int end_row = first_row + (has_output ? meta.run_rows : meta.run_kept);
  if (pass.reuses_convolution()) pdl_trigger();
  if (end_row == first_row) return head + first_row == 0 ? pdl_wait() : void();
  const int part = thread() / kSize;
  const int column = thread() % kSize;

  float* stored = pass.state(meta, head) + part * kOwn * kSize + column;
  float state[kOwn];
  MORAINE_UNROLL
  for (int i = 0; i < kOwn; ++i) state[i] = stored[i * kSize];
  const auto norm_weights = pass.norm_weights<kPerLane>();
  const int key_head = pass.net.key_head_of(head);
  if (!pass.reuses_convolution()) pdl_wait();

  // The upper half of the block moves the history, since the first warps also load the rows and finish the heads.
  if (part >= kParts / 2)
    pass.advance_history(first_row, meta, (head * 2 + part % 2) * kSize + column, pass.net.value_heads * 2 * kSize);

  for (int first = first_row; first < end_row; first += kParts) {
    const int count = min(end_row - first, int{kParts});
    const bool finishes = has_output && warp() < count;
    const auto gates = finishes ? pass.gates<kPerLane>(first + warp(), head) : Pack<float, kPerLane>{};
    if (part < count) {
      const float* heads = pass.heads.row(first + part) + column;
      const float query = heads[key_head * kSize];
      const float key = heads[(pass.net.key_heads + key_head) * kSize];
      const float value = heads[(2 * pass.net.key_heads + head) * kSize];
      if (column == 0) staged[part].rates = pass.rates_of(first + part, head);
      if (pass.net.decays_by_channel())
        staged[part].decays[column] = pass.in.decays.row(first + part)[head * kSize + column];
      staged[part].query[column] = query;
      staged[part].key[column] = key;
      staged[part].value[column] = value;
    }
    __syncthreads();
    for (int index = 0; index < count; ++index) {
      absorb(staged[index], pass.net.decays_by_channel(), state);
      if (first + index + 1 != first_row + meta.run_kept) continue;
      float* const kept = stored + afresh(0);
      MORAINE_UNROLL
      for (int i = 0; i < kOwn; ++i) kept[i * kSize] = state[i];
    }
    __syncthreads();

    if (finishes) {
      Pack<float, kPerLane> output{};
      MORAINE_UNROLL
      for (int i = 0; i < kParts * kPerLane; ++i)
        output[i % kPerLane] += staged[warp()].outputs[i / kPerLane][lane() * kPerLane + i % kPerLane];
      pass.finish_head(first + warp(), head, output, gates, norm_weights);
    }
  }
  if (head + first_row == 0) pdl_wait();
}

template <int kPerLane>
void run(const Queue& queue, compute::Scratch& scratch, const DeltaPass& pass) {
  const DeltaNet& net = pass.net;
  const int head_blocks = ceil_div(2 * net.key_heads + net.value_heads, kConvolveWarps);
  if (!pass.reuses_convolution()) {
    constexpr int kPromptRows = 8;
    const int blocks = ceil_div(pass.batch.count, pass.batch.is_prompt ? kPromptRows : 1);
    launch(queue, pass.batch.is_prompt ? convolve<kPerLane, kPromptRows> : convolve<kPerLane, 1>,
           with_pdl(queue, {{blocks, head_blocks}, kConvolveWarps * kLanes}), pass);
  }
  if (pass.has_chunk_form) {
    with_tiles(queue, [&](auto tiles) { recur_by_chunks(tiles, queue, scratch, pass); });
  } else {
    const int run_starts = pass.batch.is_prompt ? 1 : pass.batch.count;
    // With many runs, one block's state can arrive while another's is in use. That is worth the registers.
    constexpr int kBlocksAtOnce = kRegistersAreFew ? 1 : 2;
    const bool are_many = run_starts > compute::kMaxRunRows / 2;
    launch(queue, are_many ? recur<kPerLane, kBlocksAtOnce> : recur<kPerLane, 1>,
           with_pdl(queue, {{net.value_heads, run_starts}, kParts * net.head_size}), pass);
  }
}

}  // namespace

void delta_net(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch, const DeltaNet& net,
               const compute::DeltaNetInput& in, compute::Operand out) {
  float* const notes =
      in.notes != nullptr ? in.notes : scratch.take<float>(size_t{1} * batch.count * net.note_floats());
  const compute::Rows heads = {notes, batch.count, net.channels()};
  const bool by_chunks = batch.is_prompt && !net.full_precision && !net.decays_by_channel() &&
                         net.head_size == kChunkFormHeadSize && queue.pace.shared_bytes >= kChunkFormSharedBytes;
  const DeltaPass pass = {batch, net, in, heads, reinterpret_cast<Rates*>(notes + heads.size()), out, by_chunks};
  switch (net.head_size) {
    case 32:
      return run<1>(queue, scratch, pass);
    case 64:
      return run<2>(queue, scratch, pass);
    case 128:
      return run<4>(queue, scratch, pass);
    default:
      fail("The GPU runs delta-net heads of 32, 64 or 128 values, not {}. Use --gpus none.", net.head_size);
  }
}

}  // namespace moraine::gpu
