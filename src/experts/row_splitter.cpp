#include "experts/row_splitter.h"

#include <algorithm>

#include "base/saturating.h"

namespace moraine::experts {
namespace {

using compute::ExpertShape;

/// Halves 0 and 1 are the gate matrix's, and 2 and 3 the up matrix's.
compute::Matrix half_of(const compute::FeedForward& expert, int half) {
  compute::Matrix matrix = half < 2 ? expert.gate : expert.up;
  matrix.out /= 2;
  matrix.data += half % 2 * quant::size_of(matrix.type, matrix.in) * matrix.out;
  return matrix;
}

/// Where a half's transfer begins. That is a little late, since kernels read past the rows before it.
size_t start_of(const ExpertShape& shape, const std::byte* weights, int half) {
  if (half == 0) return 0;
  if (half == RowSplitter::kHalves) return shape.down_offset;
  const auto offset = static_cast<size_t>(half_of(shape.at(weights), half).data - weights);
  return std::min(round_up(offset, compute::kMemoryAlignment) + compute::kMemoryAlignment, shape.down_offset);
}

}  // namespace

std::array<compute::Copy, 1 + RowSplitter::kHalves> RowSplitter::pieces(const ExpertShape& shape,
                                                                        const compute::Copy& whole) {
  const auto* const weights = static_cast<const std::byte*>(whole.from);
  const auto piece = [&](size_t start, size_t end) {
    return compute::Copy{static_cast<std::byte*>(whole.to) + start, weights + start, end - start};
  };
  std::array<compute::Copy, 1 + kHalves> all = {piece(shape.down_offset, shape.bytes)};
  for (int half = 0; half < kHalves; ++half)
    all[1 + half] = piece(start_of(shape, weights, half), start_of(shape, weights, half + 1));
  return all;
}

RowSplitter::Share RowSplitter::compute(const compute::ExpertWork& work, const Use& use, const int* order,
                                        const std::byte* weights, size_t later_bytes, float* products) {
  const ExpertShape& shape = work.shape;
  const compute::FeedForward expert = work.expert_of(order[use.first], weights);
  // In halves. Of the one that is crossing now, about half has arrived.
  const double least_backlog = splitter_.cpu_time(use) + 0.5;
  Share share;
  for (int half = kHalves - 1; half >= 0; --half) {
    const size_t bytes = shape.down_offset - share.bytes - start_of(shape, weights, half);
    const size_t backlog = less(gpu_.prefetch_backlog(), later_bytes + share.bytes);
    if (static_cast<double>(backlog) <= least_backlog * static_cast<double>(bytes)) break;
    const compute::Matrix rows = half_of(expert, half);
    cpu_.run_once([&] {
      for (int index = 0; index < use.count; ++index) {
        const compute::Projection projection = {rows, {{products + (index * kHalves + half) * rows.out, 1, rows.out}}};
        cpu_.project(work.input.slice(order[use.first + index] / work.selected.used, 1), {&projection, 1});
      }
    });
    share = {share.rows + rows.out, share.bytes + bytes};
  }
  return share;
}

}  // namespace moraine::experts
