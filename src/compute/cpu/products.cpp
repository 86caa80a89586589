#include "compute/cpu/products.h"

#include <algorithm>
#include <cmath>

namespace moraine::compute::cpu {
namespace {

/// The most inputs of one task: enough to pay for unpacking a tile, few enough to stay in the second-level cache.
constexpr int kBatchRows = 128;

int tiles_of(const Matrix& weights) { return ceil_div(weights.out, kTileRows); }

Input input_of(Operand operand, int row) {
  const bool has_codes = operand.codes != nullptr;
  return {operand.values.data != nullptr ? operand.values.row(row) : nullptr,
          has_codes ? operand.codes_of(row) : nullptr, has_codes ? operand.scales_of(row) : nullptr};
}

Input* inputs_of(Scratch& scratch, Operand operand) {
  auto* inputs = scratch.take<Input>(operand.count());
  for (int row = 0; row < operand.count(); ++row) inputs[row] = input_of(operand, row);
  return inputs;
}

/// The products of one tile of a matrix with a batch of inputs.
class Tile {
 public:
  /// `next` is the matrix that the thread will probably go on with after this one.
  Tile(const Kernels& kernels, const Matrix& weights, int tile, bool is_followed, std::span<const Input> inputs,
       const Matrix& next = {})
      : kernels_(kernels), first_(tile * kTileRows), rows_(std::min(kTileRows, weights.out - first_)) {
    const size_t row_bytes = quant::size_of(weights.type, weights.in);
    kernels.multiply({.weights = {weights.data + first_ * row_bytes, weights.type, weights.in, rows_},
                      .row_bytes = row_bytes,
                      .rows_ahead = is_followed ? weights.out - first_ - rows_ : 0,
                      .inputs = inputs.data(),
                      .count = static_cast<int>(inputs.size()),
                      .sums = sums_[0],
                      .sums_stride = kTileRows,
                      .next_matrix = is_followed ? next.data : nullptr});
    if (weights.scale == 1) return;
    for (size_t i = 0; i < inputs.size(); ++i) kernels.scale(sums_[i], weights.scale, rows_, sums_[i]);
  }

  /// Stores leave a core in order, so one that waits for RAM holds up those of the next tile's unpacking.
  static void expect_store(int tile, const Target& target, int row) {
    const float* first = target.rows.row(row) + tile * kTileRows;
    __builtin_prefetch(first, 1);
    __builtin_prefetch(first + kTileRows - 1, 1);
  }

  void store(int input, const Target& target, int row) const {
    (target.add ? kernels_.add_scaled : kernels_.scale)(sums_[input], target.scale, rows_,
                                                        target.rows.row(row) + first_);
  }

  void add_biases(int input, const float* biases) {
    if (biases != nullptr) kernels_.add_scaled(biases + first_, 1, rows_, sums_[input]);
  }

  /// Takes this tile for the gate.
  void store_activated(int input, const Tile& up, const quant::Activation& activation, Operand hidden, int row) const {
    float* values = hidden.values.row(row) + first_;
    kernels_.activate(activation, sums_[input], up.sums_[input], rows_, values);
    if (hidden.codes == nullptr) return;
    kernels_.round(values, 1, hidden.codes_of(row) + first_, hidden.scales_of(row) + first_ / quant::kGroupValues);
  }

 private:
  const Kernels& kernels_;
  int first_;
  int rows_;
  alignas(64) float sums_[kBatchRows][kTileRows];
};

struct Network {
  FeedForward weights;
  HiddenBiases biases{};  ///< Its own.
};

/// One feed-forward network with the entries `first` to `first + count - 1` of a `Networks`.
struct NetworkBatch : Network {
  int first;
  int count;
};

/// Feed-forward networks of one shape, each with its own rows.
class Networks {
 public:
  Networks(Context& context, int most_networks, int most_entries)
      : context_(context),
        batches_(context.scratch.take<NetworkBatch>(most_networks + most_entries / kBatchRows)),
        inputs_(context.scratch.take<Input>(most_entries)),
        target_rows_(context.scratch.take<int>(most_entries)) {}

  /// Calls for one network come one after another.
  void add(const Network& network, Input input, int target_row) {
    const NetworkBatch* last = batch_count_ > 0 ? &batches_[batch_count_ - 1] : nullptr;
    if (last == nullptr || last->weights.gate.data != network.weights.gate.data || last->count == kBatchRows) {
      batches_[batch_count_++] = {network, entry_count_, 0};
    }
    ++batches_[batch_count_ - 1].count;
    inputs_[entry_count_] = input;
    target_rows_[entry_count_++] = target_row;
  }

  void run(const Target& target) {
    if (batch_count_ == 0) return;
    const FeedForward& shape = batches_[0].weights;
    const Operand hidden = context_.scratch.operand(entry_count_, shape.gate.out);
    const Input* hidden_inputs = inputs_of(context_.scratch, hidden);
    const Kernels& kernels = context_.kernels;

    for_each_tile(tiles_of(shape.gate),
                  [&](const NetworkBatch& batch, const FeedForward& next, int tile, bool is_followed) {
                    const std::span<const Input> inputs(inputs_ + batch.first, batch.count);
                    Tile gate(kernels, batch.weights.gate, tile, is_followed, inputs, next.gate);
                    Tile up(kernels, batch.weights.up, tile, is_followed, inputs, next.up);
                    for (int i = 0; i < batch.count; ++i) {
                      gate.add_biases(i, batch.biases.gate);
                      up.add_biases(i, batch.biases.up);
                      gate.store_activated(i, up, batch.weights.activation, hidden, batch.first + i);
                    }
                  });
    for_each_tile(tiles_of(shape.down),
                  [&](const NetworkBatch& batch, const FeedForward& next, int tile, bool is_followed) {
                    for (int i = 0; i < batch.count; ++i)
                      Tile::expect_store(tile, target, target_rows_[batch.first + i]);
                    const Tile down(kernels, batch.weights.down, tile, is_followed,
                                    std::span(hidden_inputs + batch.first, batch.count), next.down);
                    for (int i = 0; i < batch.count; ++i) down.store(i, target, target_rows_[batch.first + i]);
                  });
  }

 private:
  template <class Body>
  void for_each_tile(int tiles, const Body& body) {
    const FeedForward none{};
    context_.pool.run(batch_count_ * tiles, [&](Task task) {
      const int batch = task.index / tiles;
      body(batches_[batch], batch + 1 < batch_count_ ? batches_[batch + 1].weights : none, task.index % tiles,
           task.is_followed);
    });
  }

  Context& context_;
  NetworkBatch* batches_;
  Input* inputs_;
  int* target_rows_;
  int batch_count_ = 0;
  int entry_count_ = 0;
};

Network expert_for(const ExpertWork& work, const std::byte* weights, int choice) {
  Network expert = {work.expert_of(choice, weights)};
  if (work.biases.gate != nullptr) {
    const int first = work.selected.experts[choice] * work.shape.hidden;
    expert.biases = {work.biases.gate + first, work.biases.up + first};
  }
  return expert;
}

}  // namespace

void project(Context& context, Operand in, std::span<const Projection> projections) {
  const Scratch::Scope scope(context.scratch);
  const Input* inputs = inputs_of(context.scratch, in);
  int tiles = 0;
  for (const Projection& projection : projections) tiles += tiles_of(projection.weights);

  context.pool.run(ceil_div(in.count(), kBatchRows) * tiles, [&](Task task) {
    const int first = task.index / tiles * kBatchRows;
    const int count = std::min(kBatchRows, in.count() - first);
    const Projection* projection = projections.data();
    int index = task.index % tiles;
    for (; index >= tiles_of(projection->weights); ++projection) index -= tiles_of(projection->weights);
    for (int i = 0; i < count; ++i) Tile::expect_store(index, projection->target, first + i);
    const Tile tile(context.kernels, projection->weights, index, task.is_followed, std::span(inputs + first, count));
    for (int i = 0; i < count; ++i) tile.store(i, projection->target, first + i);
  });
}

void project_groups(Context& context, Operand in, int groups, const Projection& projection) {
  const Scratch::Scope scope(context.scratch);
  const int rows = in.count();
  const Operand parts = {{in.values.data, rows * groups, projection.weights.in}, in.codes, in.scales};
  auto* inputs = context.scratch.take<Input>(parts.count());
  for (int i = 0; i < parts.count(); ++i) inputs[i % groups * rows + i / groups] = input_of(parts, i);
  Target target = projection.target;
  target.rows = {target.rows.data, parts.count(), projection.weights.out / groups};
  const int tiles = ceil_div(target.rows.width, kTileRows);

  context.pool.run(ceil_div(rows, kBatchRows) * groups * tiles, [&](Task task) {
    const int first = task.index / tiles / groups * kBatchRows;
    const int count = std::min(kBatchRows, rows - first);
    const int group = task.index / tiles % groups;
    Matrix weights = projection.weights;
    weights.out = target.rows.width;
    weights.data += quant::size_of(weights.type, weights.in) * weights.out * group;
    const Tile tile(context.kernels, weights, task.index % tiles, task.is_followed,
                    std::span(inputs + group * rows + first, count));
    for (int i = 0; i < count; ++i) tile.store(i, target, (first + i) * groups + group);
  });
}

void feed_forward(Context& context, Operand in, const FeedForward& weights, Target target) {
  const Scratch::Scope scope(context.scratch);
  Networks networks(context, 1, in.count());
  for (int row = 0; row < in.count(); ++row) networks.add({weights}, input_of(in, row), row);
  networks.run(target);
}

void apply_experts(Context& context, const ExpertWork& work, const std::byte* experts, int expert_count) {
  const Scratch::Scope scope(context.scratch);
  const SelectedExperts& selected = work.selected;
  const std::span order(context.scratch.take<std::pair<int, int>>(selected.count()), selected.count());
  for (int choice = 0; choice < selected.count(); ++choice) order[choice] = {selected.experts[choice], choice};
  std::ranges::sort(order);

  Networks networks(context, std::min(expert_count, selected.count()), selected.count());
  for (const auto& [expert, choice] : order) {
    networks.add(expert_for(work, experts + expert * work.shape.bytes, choice),
                 input_of(work.input, choice / selected.used), choice);
  }
  networks.run({work.outputs});
}

void apply_jobs(Context& context, const ExpertWork& work, const ExpertJobs& jobs) {
  const Scratch::Scope scope(context.scratch);
  Networks networks(context, jobs.count, work.selected.count());
  for (const ExpertJob& job : std::span(jobs.jobs, jobs.count)) {
    for (int i = 0; i < job.count; ++i) {
      const int choice = jobs.order[job.first + i];
      networks.add(expert_for(work, job.weights, choice), input_of(work.input, choice / work.selected.used),
                   jobs.host_rows != nullptr ? jobs.host_rows[choice] - 1 : choice);
    }
  }
  networks.run({work.outputs});
}

}  // namespace moraine::compute::cpu
