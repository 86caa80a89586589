#include "compute/cpu/rows.h"

#include <algorithm>
#include <cmath>

#include "compute/scoring.h"

namespace moraine::compute::cpu {
namespace {

/// A NaN beats every number, so that it reaches the weights instead of being dropped.
bool is_better(float score, float other) { return !(score <= other) && !std::isnan(other); }

/// Keeps the best scores so far in order, by insertion.
void choose(const Scoring& scoring, const float* outputs, int count, int used, int* experts, float* best) {
  for (int expert = 0; expert < count; ++expert) {
    const float score = merit_of(scoring, outputs[expert], expert);
    if (expert >= used && !is_better(score, best[used - 1])) continue;
    int place = std::min(expert, used - 1);
    for (; place > 0 && is_better(score, best[place - 1]); --place) {
      best[place] = best[place - 1];
      experts[place] = experts[place - 1];
    }
    best[place] = score;
    experts[place] = expert;
  }
}

void weigh(const Scoring& scoring, const float* outputs, int used, const int* experts, float* weights) {
  float total = 0;
  for (int i = 0; i < used; ++i) {
    weights[i] = raw_weight(scoring, outputs[experts[i]], outputs[experts[0]]);
    total += weights[i];
  }
  for (int i = 0; i < used; ++i) weights[i] = final_weight(scoring, weights[i], total);
}

const float* output_of(const Mixture& mixture, int choice) {
  if (mixture.host_rows == nullptr || mixture.host_rows[choice] == 0) return mixture.outputs.row(choice);
  return mixture.host_outputs + static_cast<size_t>(mixture.host_rows[choice] - 1) * mixture.outputs.width;
}

}  // namespace

void normalise_values(const Kernels& kernels, const float* from, const float* weight, float epsilon, int count,
                      float* to) {
  const float mean = kernels.sum_squares(from, count) / static_cast<float>(count);
  kernels.weigh(from, 1 / std::sqrt(mean + epsilon), weight, count, to);
}

void round_row(const Kernels& kernels, Operand operand, int row) {
  if (operand.codes == nullptr) return;
  kernels.round(operand.values.row(row), operand.groups(), operand.codes_of(row), operand.scales_of(row));
}

void round_rows(Context& context, Operand operand) {
  context.pool.run(operand.count(), [&](Task task) { round_row(context.kernels, operand, task.index); });
}

void normalise(Context& context, Rows in, const float* weight, float epsilon, Operand out) {
  context.pool.run(in.count, [&](Task task) {
    normalise_values(context.kernels, in.row(task.index), weight, epsilon, in.width, out.values.row(task.index));
    round_row(context.kernels, out, task.index);
  });
}

void route(Context& context, Rows scores, SelectedExperts selected) {
  context.pool.run(selected.rows, [&](Task task) {
    const int first = task.index * selected.used;
    const float* outputs = scores.row(task.index);
    choose(selected.scoring.for_row(task.index), outputs, scores.width, selected.used, selected.experts + first,
           selected.weights + first);
    weigh(selected.scoring, outputs, selected.used, selected.experts + first, selected.weights + first);
  });
}

void mix(Context& context, const Mixture& mixture, Rows residual) {
  constexpr int kColumns = 512;
  const int strips = ceil_div(residual.width, kColumns);
  const SelectedExperts& selected = mixture.selected;
  const auto add_scaled = context.kernels.add_scaled;
  context.pool.run(selected.rows * strips, [&](Task task) {
    const int row = task.index / strips;
    const int first = task.index % strips * kColumns;
    const int count = std::min(kColumns, residual.width - first);
    float sum[kColumns] = {};
    for (int choice = row * selected.used; choice < (row + 1) * selected.used; ++choice) {
      add_scaled(output_of(mixture, choice) + first, selected.weights[choice], count, sum);
    }
    if (mixture.shared.data != nullptr) {
      add_scaled(mixture.shared.row(row) + first, shared_weight(mixture, row), count, sum);
    }
    if (!mixture.add) std::fill_n(residual.row(row) + first, count, 0.0F);
    add_scaled(sum, mixture.scale, count, residual.row(row) + first);
  });
}

}  // namespace moraine::compute::cpu
