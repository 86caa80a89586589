#pragma once

#include "compute/cpu/context.h"
#include "compute/selection.h"

namespace moraine::compute::cpu {

void select(Context& context, const Batch& batch, const Indexer& indexer);

/// How many of a selection's entries from `index` on are consecutive and in one page, which holds `per_page` of them.
inline int run_at(const Selection& selection, int row, int index, int per_page) {
  const int in_page = per_page - selection.entry(row, index) % per_page;
  if (!selection.exists()) return in_page;
  const int in_block = selection.block_size - index % selection.block_size;
  return in_block < in_page ? in_block : in_page;
}

}  // namespace moraine::compute::cpu
