#include "models/rehearsal.h"

#include <algorithm>
#include <bit>

#include "experts/rehearsal_store.h"
#include "models/model.h"
#include "plan/pass_buffers.h"

namespace moraine::models {
namespace {

using compute::PassKind;

/// A model's passes, with placeholders for all that is not in scratch memory. Each returns the bytes that it takes.
class Rehearsal {
 public:
  Rehearsal(const Layout& layout, compute::RehearsingDevice& device, int context)
      : layout_(layout),
        model_(*layout.without_weights),
        device_(device),
        store_(device, layout.expert_layers),
        layers_{0, layout.layer_count()},
        context_(context) {}

  /// A decode step with its commit, or a draft.
  size_t step(int rows) {
    const compute::Batch batch = {.row_meta = placeholder<compute::RowMeta>(), .count = rows, .context = context_};
    return device_.rehearse(PassKind::kStep, [&] {
      model_.run_layers(device_, store_, layers_, batch, residual(rows), rows);
      model_.run_head(device_, store_, residual(rows), logits(rows));
      if (rows > compute::kNarrowStepRows) return;
      model_.commit(device_, layers_, batch);
      if (layout_.drafts_in(rows)) model_.draft(device_, store_, batch, logits(rows));
    });
  }

  /// A prefill chunk with the logits of all its rows. Its row metadata and its residual count too, since they are
  /// allocated for the chunk alone.
  size_t chunk(int rows) {
    // It starts off the grid of pages, as a turn's first chunk may, and so touches one page more.
    const int first = 1 + std::max(0, round_up(context_, compute::kPageTokens) - rows);
    const compute::Batch batch = {placeholder<compute::RowMeta>(), rows, true, first};
    const Snapshot at_start[] = {{0, first, placeholder<std::byte>()}};  // With it, no layer may skip a row.
    const size_t in_layers = device_.rehearse(layout_.is_exact ? PassKind::kOnce : PassKind::kPrefill, [&] {
      model_.run_layers(device_, store_, layers_, batch, residual(rows), rows, at_start);
    });
    const size_t in_head = device_.rehearse(PassKind::kOnce, [&] {
      model_.run_head(device_, store_, residual(compute::kNarrowStepRows), logits(compute::kNarrowStepRows));
    });
    return plan::row_meta_bytes(rows) + plan::residual_bytes(layout_, rows) + std::max(in_layers, in_head);
  }

 private:
  template <class T>
  static T* placeholder() {
    return reinterpret_cast<T*>(compute::Scratch::placeholder());
  }
  compute::Rows residual(int rows) const { return {placeholder<float>(), rows, layout_.row_width()}; }
  compute::Rows logits(int rows) const { return {placeholder<float>(), rows, layout_.output_width()}; }

  const Layout& layout_;
  const Model& model_;
  compute::RehearsingDevice& device_;
  experts::RehearsalStore store_;
  Layers layers_;
  int context_;
};

/// Every page up to 1,024 rows, and then eight sizes for each doubling.
int next_chunk_size(int rows) {
  return rows + std::max(compute::kPageTokens, static_cast<int>(std::bit_floor<unsigned>(rows)) / 8);
}

}  // namespace

plan::ScratchSizes measure_scratch(const Layout& layout, compute::RehearsingDevice& device, int context) {
  Rehearsal rehearsal(layout, device, context);
  plan::ScratchSizes sizes;
  // A device chooses its kernels by the number of rows, so fewer rows may take more.
  for (int rows = 1; rows <= compute::kWideStepRows; ++rows) {
    sizes.wide_step = std::max<uint64_t>(sizes.wide_step, rehearsal.step(rows));
    if (rows <= compute::kNarrowStepRows) sizes.step = sizes.wide_step;
  }
  uint64_t most = 0;
  for (int rows = compute::kPageTokens; rows <= plan::kMaxPromptChunk; rows = next_chunk_size(rows))
    sizes.chunks[rows] = most = std::max<uint64_t>(most, rehearsal.chunk(rows));
  return sizes;
}

uint64_t estimate_row_scratch(const Layout& layout) {
  constexpr int kRows = 512;
  return ceil_div<uint64_t>(Rehearsal(layout, *compute::open_dry_device(), kRows).chunk(kRows), kRows);
}

}  // namespace moraine::models
