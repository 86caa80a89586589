#include "compute/gpu/multiply.h"

#include <algorithm>
#include <utility>

#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using compute::ExpertScales;
using compute::FeedForward;
using compute::Matrix;
using compute::Operand;
using compute::Target;

/// Whether the decode kernels can take all the inputs of one set of weights.
bool is_few(const Products& products) { return products.expert_bytes != 0 || products.most_inputs <= kFewRows; }

Products dense_products(const Operand& in, const std::byte* weights) {
  return {
      .input = in, .target_rows = in.count(), .most_inputs = in.count(), .weights = weights, .tasks_are_settled = true};
}

/// Adds a matrix, by its offset from `products.weights`.
Products with(Products products, const Matrix& matrix, const Target& target,
              Products::ExpertScale expert_scale = nullptr) {
  const auto row_bytes = static_cast<int>(quant::size_of(matrix.type, matrix.in));
  products.parts[products.part_count++] = {
      matrix.data - products.weights, matrix.type, row_bytes, matrix.out, target, matrix.scale, expert_scale};
  return products;
}

/// The most rows of the pieces into which a prompt's product can be cut.
int task_rows(const Products& products) { return products.jobs.jobs != nullptr ? compute::ExpertJob::kMaxRows : 64; }

Operand from_row(const Operand& operand, int first) { return operand.slice(first, operand.count() - first); }

/// Up to `count` rows of a dense product.
Products some_rows(Products products, int first, int count) {
  products.most_inputs = products.target_rows = std::min(count, products.target_rows - first);
  products.input = from_row(products.input, first * products.groups);
  products.hidden = from_row(products.hidden, first);
  for (Products::Part& part : std::span(products.parts, products.part_count))
    part.target.rows = part.target.rows.slice(first * products.groups, products.target_rows * products.groups);
  return products;
}

/// Up to `count` of a prompt's tasks.
Products some_tasks(Products products, int first, int count) {
  const int rows = task_rows(products);
  if (products.jobs.jobs == nullptr) return some_rows(products, first * rows, count * rows);
  products.jobs.jobs += first;
  products.jobs.count = std::min(count, products.jobs.count - first);
  return products;
}

enum class Kernel { kRows, kQuantisedTiles, kFloatTiles, kHalfTiles };

bool takes_half_tiles(const Queue& queue, const Matrix& matrix) {
  const bool is_half =
      matrix.type == quant::Type::F16 || (matrix.type == quant::Type::BF16 && queue.pace.has_bf16_tiles);
  return queue.rounds_inputs && is_half && matrix.in % quant::kGroupValues == 0;
}

/// For a dense matrix of `out` rows. Tensor cores cost as much for one input as for eight, and need enough blocks.
Kernel for_quantised(const Queue& queue, int rows, int out) {
  const bool pays = queue.matrix_tiles && rows > 4 && rows * out > 64 * queue.pace.multiprocessors;
  return rows > kFewRows || pays ? Kernel::kQuantisedTiles : Kernel::kRows;
}

/// How many tasks one launch may have, so that it ends before the watchdog strikes. It may be less than one.
double tasks_per_launch(const Queue& queue, const Products& products, Kernel kernel) {
  double task_work = 1;
  for (const Products::Part& part : products.all_parts())
    task_work += static_cast<double>(task_rows(products)) * products.input.width() * part.out * products.groups;
  if (products.up.distance != 0) task_work *= 2;
  return work_per_launch(queue, kernel != Kernel::kFloatTiles) * queue.pace.multiprocessors / task_work;
}

void multiply(const Queue& queue, compute::Scratch& scratch, Products products, Kernel kernel) {
  if (kernel == Kernel::kRows) return multiply_rows(queue, products);
  if (kernel == Kernel::kQuantisedTiles && products.hidden.values.data == nullptr && fits_step_tiles(queue, products))
    return multiply_step_tiles(queue, products);
  const int tasks = products.tasks(task_rows(products));
  const int at_once = std::max(1, static_cast<int>(std::min<double>(tasks_per_launch(queue, products, kernel), tasks)));

  for (int first = 0; first < tasks; first += at_once) {
    const Products some = some_tasks(products, first, at_once);
    if (kernel == Kernel::kHalfTiles) {
      multiply_half_tiles(queue, some);
    } else if (kernel == Kernel::kFloatTiles) {
      multiply_float_tiles(queue, some);
    } else if (!multiply_panels(queue, scratch, some)) {
      with_tiles(queue, [&](auto tiles) { multiply_quantised_tiles(tiles, queue, some); });
    }
  }
}

Kernel kernel_for(const Queue& queue, const Products& products, const Matrix& matrix) {
  if (products.is_routed() && is_few(products)) return Kernel::kRows;
  if (!quant::is_float(matrix.type)) return for_quantised(queue, products.most_inputs, matrix.out * products.groups);
  // Routed experts must have the CPU's bits.
  return !products.is_routed() && takes_half_tiles(queue, matrix) ? Kernel::kHalfTiles : Kernel::kFloatTiles;
}

/// Leaves activation(gate(x), up(x)) in `hidden`.
void multiply_gated(const Queue& queue, compute::Scratch& scratch, const Products& products, const FeedForward& weights,
                    const Operand& hidden) {
  const auto with_gate = [&](const Products& to) {
    return with(to, weights.gate, {hidden.values}, &ExpertScales::gate);
  };
  const auto with_up = [&](const Products& to, const Target& target = {}) {
    return with(to, weights.up, target, &ExpertScales::up);
  };
  const Kernel for_gate = kernel_for(queue, products, weights.gate);
  const Kernel for_up = kernel_for(queue, products, weights.up);
  Products gated = products;
  gated.hidden = hidden;
  gated.gating.activation = weights.activation;
  // The two kernels that take large dense matrices faster do not pair them.
  const bool is_long = !products.is_routed() && products.target_rows >= kLeastPanelRows;
  const bool is_paired = for_gate == Kernel::kQuantisedTiles && weights.gate.type == weights.up.type &&
                         hidden.codes != nullptr && weights.gate.data != weights.up.data;
  const bool suits_watchdog = tasks_per_launch(queue, with_gate(gated), for_gate) >= 2;  // A pair doubles a task.
  if (is_paired && suits_watchdog && !is_long && !fits_step_tiles(queue, with_up(with_gate(products)))) {
    gated.up = {weights.up.data - weights.gate.data, weights.up.scale};
    return multiply(queue, scratch, with_gate(gated), for_gate);
  }
  if (is_few(products)) {
    const compute::Rows ups = scratch.rows(hidden.count(), hidden.width());
    if (for_gate != for_up && (for_gate == Kernel::kHalfTiles || for_up == Kernel::kHalfTiles)) {
      multiply(queue, scratch, with_gate(products), for_gate);
      multiply(queue, scratch, with_up(products, {ups}), for_up);
    } else {
      multiply(queue, scratch, with_up(with_gate(products), {ups}), for_gate == for_up ? for_gate : Kernel::kRows);
    }
    return gate_rows(queue, gated, ups);
  }
  multiply(queue, scratch, with_gate(products), for_gate);
  multiply(queue, scratch, with_up(gated), for_up);
}

/// Takes the tasks of `products` through a feed-forward network.
void multiply_through(const Queue& queue, compute::Scratch& scratch, const Products& products,
                      const FeedForward& weights, const Target& target) {
  const Operand hidden = scratch.operand(products.target_rows, weights.gate.out);
  multiply_gated(queue, scratch, products, weights, hidden);
  Products down = products;
  down.input = hidden;
  down.targets_per_input = 1;
  down.tasks_are_settled = true;
  down.jobs.cpu_products = nullptr;
  multiply(queue, scratch, with(down, weights.down, target, &ExpertScales::down),
           kernel_for(queue, products, weights.down));
}

Products expert_products(const compute::ExpertWork& work, const std::byte* weights) {
  return {.input = work.input,
          .targets_per_input = work.selected.used,
          .target_rows = work.selected.count(),
          .most_inputs = work.input.count(),
          .gating = {.biases = work.biases},
          .weights = weights,
          .experts = work.selected.experts,
          .expert_scales = work.scales};
}

/// Takes the jobs that have from `least` to `most` inputs.
void apply_some_jobs(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                     const compute::ExpertJobs& jobs, int least, int most) {
  const compute::Scratch::Scope scope(scratch);
  // Each job has its own weights. Any address serves to measure the three matrices' offsets from.
  const auto* origin = reinterpret_cast<const std::byte*>(jobs.jobs);
  Products products = expert_products(work, origin);
  products.jobs = jobs;
  products.least_inputs = least;
  products.most_inputs = most;
  multiply_through(queue, scratch, products, work.shape.at(origin), {work.outputs});
}

}  // namespace

void project(const Queue& queue, compute::Scratch& scratch, Operand in,
             std::span<const compute::Projection> projections) {
  // To save launches, lesser matrices go with the tallest quantised one wherever its kernel can take them.
  int tallest = 0;
  for (const auto& [matrix, target] : projections) {
    if (!quant::is_float(matrix.type)) tallest = std::max(tallest, matrix.out);
  }
  const Kernel quantised = for_quantised(queue, in.count(), tallest);
  const Kernel for_floats = tallest > 0 && quantised == Kernel::kRows ? Kernel::kRows : Kernel::kFloatTiles;
  for (const Kernel kernel : {Kernel::kRows, Kernel::kQuantisedTiles, Kernel::kFloatTiles, Kernel::kHalfTiles}) {
    Products products;
    for (const auto& [matrix, target] : projections) {
      const Kernel exact = quant::is_float(matrix.type) ? for_floats : quantised;
      if (kernel != (takes_half_tiles(queue, matrix) ? Kernel::kHalfTiles : exact)) continue;
      products = with(products.part_count == 0 ? dense_products(in, matrix.data) : products, matrix, target);
      if (products.part_count == Products::kMaxParts) multiply(queue, scratch, std::exchange(products, {}), kernel);
    }
    if (products.part_count > 0) multiply(queue, scratch, products, kernel);
  }
}

void project_groups(const Queue& queue, compute::Scratch& scratch, Operand in, int groups,
                    const compute::Projection& projection) {
  auto [matrix, target] = projection;
  matrix.out /= groups;
  target.rows = {target.rows.data, in.count() * groups, matrix.out};
  Products products = dense_products(in, matrix.data);
  products.input.values = {in.values.data, in.count() * groups, matrix.in};
  products.groups = groups;
  multiply(queue, scratch, with(products, matrix, target), kernel_for(queue, products, projection.weights));
}

void feed_forward(const Queue& queue, compute::Scratch& scratch, Operand in, const FeedForward& weights,
                  Target target) {
  multiply_through(queue, scratch, dense_products(in, weights.gate.data), weights, target);
}

void apply_experts(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                   const std::byte* experts, int expert_count) {
  // The decode kernels unpack an expert anew for every four inputs. With more than that, sorting the choices pays.
  const int rows = work.input.count();
  if (rows > kFewRows && (rows > compute::kWideStepRows || work.selected.count() > 4 * expert_count)) {
    const compute::ExpertJobs jobs = make_jobs(queue, scratch, work.selected, experts, work.shape.bytes, expert_count);
    // A short prompt still has many small jobs, which the decode kernels finish a third sooner.
    constexpr int kSmallJob = 4;
    constexpr int kShortPrompt = 20;  // In choices for each expert.
    const int small = work.selected.count() <= kShortPrompt * expert_count ? kSmallJob : 0;
    if (small > 0) apply_some_jobs(queue, scratch, work, jobs, 1, small);
    return apply_some_jobs(queue, scratch, work, jobs, small + 1, rows);
  }
  Products products = expert_products(work, experts);
  products.expert_bytes = work.shape.bytes;
  multiply_through(queue, scratch, products, work.shape.at(experts), {work.outputs});
}

void apply_jobs(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                const compute::ExpertJobs& jobs) {
  apply_some_jobs(queue, scratch, work, jobs, 1, work.input.count());
}

}  // namespace moraine::gpu
