#include "compute/gpu/multiply.h"

#include <algorithm>

namespace moraine::gpu {
namespace {

using compute::ExpertScales;
using compute::FeedForward;
using compute::Matrix;
using compute::Operand;
using compute::Target;

bool is_few(const Operand& in) { return in.count() <= compute::kMaxStepRows; }

Products dense_products(const Operand& in, const std::byte* weights) {
  return {.input = in, .target_rows = in.count(), .weights = weights};
}

/// Adds a matrix, by its offset from `products.weights`.
Products with(Products products, const Matrix& matrix, const Target& target,
              float ExpertScales::* expert_scale = nullptr) {
  const auto row_bytes = static_cast<int>(quant::size_of(matrix.type, matrix.in));
  products.parts[products.part_count++] = {
      matrix.data - products.weights, matrix.type, row_bytes, matrix.out, target, matrix.scale, expert_scale};
  return products;
}

constexpr int kTaskRows = compute::ExpertJob::kMaxPicks;

Operand from_row(const Operand& operand, int first) {
  const compute::Rows values = operand.values.slice(first, operand.count() - first);
  if (operand.codes == nullptr) return {values};
  return {values, operand.codes_of(first), operand.scales_of(first)};
}

/// Up to `count` of a prompt's tasks.
Products some_tasks(Products products, int first, int count) {
  if (products.jobs.jobs != nullptr) {
    products.jobs.jobs += first;
    products.jobs.count = std::min(count, products.jobs.count - first);
    return products;
  }
  const int row = first * kTaskRows;
  products.target_rows = std::min(count * kTaskRows, products.target_rows - row);
  products.input = from_row(products.input, row * products.groups);
  products.hidden = from_row(products.hidden, row);
  for (Products::Part& part : std::span(products.parts, products.part_count))
    part.target.rows = part.target.rows.slice(row * products.groups, products.target_rows * products.groups);
  return products;
}

void multiply(const Queue& queue, const Products& products, bool few) {
  if (few) return multiply_rows(queue, products);
  const bool quantised = !quant::is_float(products.parts[0].type);
  double task_work = 1;
  for (const Products::Part& part : std::span(products.parts, products.part_count))
    task_work += static_cast<double>(kTaskRows) * products.input.width() * part.out * products.groups;
  const int tasks = products.tasks(kTaskRows);
  const double allowed = work_per_launch(queue, quantised) * queue.pace.multiprocessors / task_work;
  const int at_once = std::max(1, static_cast<int>(std::min<double>(allowed, tasks)));

  for (int first = 0; first < tasks; first += at_once) {
    const Products some = some_tasks(products, first, at_once);
    if (quantised) {
      with_tiles(queue, [&](auto tiles) { multiply_quantised_tiles(tiles, queue, some); });
    } else {
      multiply_float_tiles(queue, some);
    }
  }
}

/// Takes the tasks of `products` through a feed-forward network.
void multiply_through(const Queue& queue, compute::Scratch& scratch, const Products& products,
                      const FeedForward& weights, const Target& target) {
  const bool few = is_few(products.input);
  const Operand hidden = scratch.operand(products.target_rows, weights.gate.out);
  Products gated = products;
  gated.hidden = hidden;
  gated.limit = weights.limit;
  if (few) {
    gated = with(gated, weights.gate, {}, &ExpertScales::gate);
  } else {
    multiply(queue, with(products, weights.gate, {hidden.values}, &ExpertScales::gate), few);
  }
  multiply(queue, with(gated, weights.up, {}, &ExpertScales::up), few);

  Products down = products;
  down.input = hidden;
  down.targets_per_input = 1;
  multiply(queue, with(down, weights.down, target, &ExpertScales::down), few);
}

Products expert_products(const compute::ExpertWork& work, const std::byte* weights) {
  return {.input = work.input,
          .targets_per_input = work.picks.used,
          .target_rows = work.picks.count(),
          .weights = weights,
          .experts = work.picks.experts,
          .expert_scales = work.scales};
}

}  // namespace

void project(const Queue& queue, Operand in, std::span<const compute::Projection> projections) {
  const bool few = is_few(in);
  Products products;
  for (const auto& [matrix, target] : projections) {
    const bool same_kernel = few || quant::is_float(matrix.type) == quant::is_float(products.parts[0].type);
    if (products.part_count == 0 || products.part_count == Products::kMaxParts || !same_kernel) {
      if (products.part_count > 0) multiply(queue, products, few);
      products = dense_products(in, matrix.data);
    }
    products = with(products, matrix, target);
  }
  if (products.part_count > 0) multiply(queue, products, few);
}

void project_groups(const Queue& queue, Operand in, int groups, const compute::Projection& projection) {
  auto [matrix, target] = projection;
  matrix.out /= groups;
  target.rows = {target.rows.data, in.count() * groups, matrix.out};
  Products products = dense_products(in, matrix.data);
  products.input.values = {in.values.data, in.count() * groups, matrix.in};
  products.groups = groups;
  multiply(queue, with(products, matrix, target), is_few(in));
}

void feed_forward(const Queue& queue, compute::Scratch& scratch, Operand in, const FeedForward& weights,
                  Target target) {
  multiply_through(queue, scratch, dense_products(in, weights.gate.data), weights, target);
}

void apply_experts(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                   const std::byte* experts, int expert_count) {
  if (!is_few(work.input)) {
    return apply_jobs(queue, scratch, work,
                      make_jobs(queue, scratch, work.picks, experts, work.shape.bytes, expert_count));
  }
  Products products = expert_products(work, experts);
  products.expert_bytes = work.shape.bytes;
  multiply_through(queue, scratch, products, work.shape.at(experts), {work.outputs});
}

void apply_jobs(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                const compute::ExpertJobs& jobs) {
  // Each job has its own weights. Any address serves to measure the three matrices' offsets from.
  const auto* origin = reinterpret_cast<const std::byte*>(jobs.jobs);
  Products products = expert_products(work, origin);
  products.jobs = jobs;
  multiply_through(queue, scratch, products, work.shape.at(origin), {work.outputs});
}

}  // namespace moraine::gpu
