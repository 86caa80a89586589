#include "compute/cpu/rows.h"

#include <algorithm>
#include <cmath>

namespace moraine::compute::cpu {
namespace {

/// A NaN beats every number, so that it reaches the weights instead of being dropped.
bool is_better(float score, float other) { return !(score <= other) && !std::isnan(other); }

/// Keeps the best scores so far in order, by insertion.
void choose(const float* scores, int count, int used, int* experts, float* best) {
  for (int expert = 0; expert < count; ++expert) {
    const float score = scores[expert];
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

void softmax_of_sorted(float* scores, int count) {
  const float largest = scores[0];
  float sum = 0;
  for (int i = 0; i < count; ++i) {
    scores[i] = quant::exp(scores[i] - largest);
    sum += scores[i];
  }
  for (int i = 0; i < count; ++i) scores[i] /= sum;
}

const float* output_of(const Mixture& mixture, int pick) {
  if (mixture.on_host == nullptr || mixture.on_host[pick] == 0) return mixture.outputs.row(pick);
  return mixture.host_outputs + static_cast<size_t>(pick) * mixture.outputs.width;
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

void route(Context& context, Rows scores, Picks picks) {
  context.pool.run(picks.rows, [&](Task task) {
    const int first = task.index * picks.used;
    choose(scores.row(task.index), scores.width, picks.used, picks.experts + first, picks.weights + first);
    softmax_of_sorted(picks.weights + first, picks.used);
  });
}

void mix(Context& context, const Mixture& mixture, Rows residual) {
  constexpr int kColumns = 512;
  const int strips = ceil_div(residual.width, kColumns);
  const Picks& picks = mixture.picks;
  const auto add_scaled = context.kernels.add_scaled;
  context.pool.run(picks.rows * strips, [&](Task task) {
    const int row = task.index / strips;
    const int first = task.index % strips * kColumns;
    const int count = std::min(kColumns, residual.width - first);
    float sum[kColumns] = {};
    for (int pick = row * picks.used; pick < (row + 1) * picks.used; ++pick) {
      add_scaled(output_of(mixture, pick) + first, picks.weights[pick], count, sum);
    }
    if (mixture.shared.data != nullptr) {
      add_scaled(mixture.shared.row(row) + first, quant::sigmoid(mixture.shared_gates[row]), count, sum);
    }
    if (!mixture.add) std::fill_n(residual.row(row) + first, count, 0.0F);
    add_scaled(sum, mixture.scale, count, residual.row(row) + first);
  });
}

}  // namespace moraine::compute::cpu
