#include "compute/cpu/delta_net.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "compute/cpu/rows.h"
#include "compute/elementary.h"

namespace moraine::compute::cpu {
namespace {

constexpr int kHistoryRows = DeltaNet::kTaps - 1;

/// The rows of one sequence that need computing.
struct Run {
  int first;
  int rows;
  int kept;
  float* state;
};

std::span<const Run> runs_of(Scratch& scratch, const Batch& batch, const DeltaNet& net, bool wants_outputs) {
  auto* runs = scratch.take<Run>(batch.count);
  size_t count = 0;
  for (int row = 0; row < batch.count; ++row) {
    const RowMeta& meta = batch.row_meta[row];
    const int rows = wants_outputs ? meta.run_rows : std::min(meta.run_rows, meta.run_kept);
    if (rows == 0) continue;
    runs[count++] = {row, rows, meta.run_kept, reinterpret_cast<float*>(meta.recurrent + net.state_offset)};
  }
  return {runs, count};
}

float softplus(float x) { return x > 20 ? x : log_one_plus(exponential(x)); }

/// A factor too small to matter becomes zero, since it would fill the state with subnormal numbers, which are slow.
float decay_factor(float exponent) { return exponent < -45 ? 0 : exponential(exponent); }

class DeltaNetPass {
 public:
  DeltaNetPass(Context& context, int rows, const DeltaNet& net, const DeltaNetInput& in)
      : kernels_(context.kernels),
        net_(net),
        in_(in),
        size_(net.head_size),
        convolved_(context.scratch.rows((net.channels() / size_) * rows, size_)),
        rows_(rows),
        buffers_(context.scratch.rows(context.pool.threads(),
                                      size_ * Recurrence::kBufferColumns + round_up(2 * rows, 16))) {}

  /// Convolves one head of queries, keys or values, numbered in that order, and keeps its last inputs.
  void convolve(const Run& run, int head) const {
    const int channel = head * size_;
    float* history = run.state + net_.matrix_floats() + channel;
    const auto input = [&](int row) -> const float* {
      return row >= 0 ? in_.mixed.row(run.first + row) + channel : history + (kHistoryRows + row) * net_.channels();
    };
    for (int row = 0; row < run.rows; ++row) {
      const float* taps[] = {input(row - 3), input(row - 2), input(row - 1), input(row)};
      float* to = convolved(head, run.first + row);
      kernels_.convolve(taps, net_.convolution + channel * DeltaNet::kTaps, size_, to);
      if (head >= 2 * net_.key_heads) continue;
      const float length = std::sqrt(kernels_.sum_squares(to, size_) + DeltaNet::kUnitEpsilon);
      const float query_divisor = head < net_.key_heads ? std::sqrt(static_cast<float>(size_)) : 1;
      kernels_.scale(to, 1 / (length * query_divisor), size_, to);
    }
    if (run.kept == 0) return;
    for (int slot = 0; slot < kHistoryRows; ++slot) {
      std::copy_n(input(run.kept - kHistoryRows + slot), size_, history + slot * net_.channels());
    }
  }

  /// Runs one value head. `out` may have null data.
  void recall(const Run& run, int head, int thread, Rows out) const {
    const int ratio = net_.value_heads / net_.key_heads;
    const int key_head = net_.key_head_of(head);
    float* buffer = buffers_.row(thread);
    float* decays = buffer + size_ * Recurrence::kBufferColumns;
    float* strengths = decays + run.rows;
    for (int row = 0; row < run.rows; ++row) {
      const float* rates = in_.rates.row(run.first + row) + net_.strength_column(head);
      strengths[row] = quant::sigmoid(rates[0]);
      decays[row] = net_.decays_by_channel()
                        ? 1
                        : decay_factor(net_.decay[head] * softplus(rates[ratio] + net_.decay_bias[head]));
    }
    kernels_.recur({.size = size_,
                    .rows = run.rows,
                    .kept = run.kept,
                    .state = run.state + head * size_ * size_,
                    .buffer = buffer,
                    .queries = convolved(key_head, run.first),
                    .keys = convolved(net_.key_heads + key_head, run.first),
                    .values = convolved(2 * net_.key_heads + head, run.first),
                    .decays = decays,
                    .strengths = strengths,
                    .channel_decays = net_.decays_by_channel() ? in_.decays.row(run.first) + head * size_ : nullptr,
                    .outputs = out.data != nullptr ? out.row(run.first) + head * size_ : nullptr,
                    .output_stride = static_cast<size_t>(net_.value_heads) * size_});
  }

  void finish(int row, Operand out) const {
    float* output = out.values.row(row);
    for (int head = 0; head < net_.value_heads; ++head) {
      normalise_values(kernels_, output + head * size_, net_.norm, net_.epsilon, size_, output + head * size_);
    }
    if (net_.sigmoid_gate) {
      kernels_.gate(in_.gate.row(row), out.width(), output);
    } else {
      kernels_.activate({}, in_.gate.row(row), output, out.width(), output);
    }
    round_row(kernels_, out, row);
  }

 private:
  /// A head's rows lie together, since the recurrence reads them one after another.
  float* convolved(int head, int row) const { return convolved_.row(head * rows_ + row); }

  const Kernels& kernels_;
  const DeltaNet& net_;
  const DeltaNetInput& in_;
  int size_;
  Rows convolved_;
  int rows_;
  Rows buffers_;  ///< One for each thread.
};

}  // namespace

void delta_net(Context& context, const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) {
  const Scratch::Scope scope(context.scratch);
  const bool wants_outputs = out.values.data != nullptr;
  const std::span<const Run> runs = runs_of(context.scratch, batch, net, wants_outputs);
  const int run_count = static_cast<int>(runs.size());
  const DeltaNetPass pass(context, batch.count, net, in);

  const int heads = net.channels() / net.head_size;
  context.pool.run(run_count * heads, [&](Task task) { pass.convolve(runs[task.index / heads], task.index % heads); });
  context.pool.run(run_count * net.value_heads, [&](Task task) {
    pass.recall(runs[task.index / net.value_heads], task.index % net.value_heads, task.thread, out.values);
  });
  if (wants_outputs) context.pool.run(batch.count, [&](Task task) { pass.finish(task.index, out); });
}

}  // namespace moraine::compute::cpu
