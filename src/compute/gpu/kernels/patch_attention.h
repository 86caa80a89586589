#pragma once

#include "compute/gpu/kernels/tile_variants.h"
#include "compute/routines/patches.h"

namespace moraine::gpu {

/// What the kernels of `AttendPatches` share.
struct PatchPass {
  compute::AttendPatches work;
  int padded_size;   ///< Zeros fill each head up to this, which has a tile kernel.
  uint16_t* halves;  ///< F16 [3 * heads][row][padded_size]: the scaled queries, the keys and the values.
  int first_head = 0;

  MORAINE_SHARED uint16_t* head_of(int head, int row) const {
    return halves + (static_cast<size_t>(head) * work.out.count + row) * padded_size;
  }
};

/// Takes so many heads from `first_head` on.
void attend_patches(MatrixTiles, const runtime::Queue& queue, const PatchPass& pass, int heads);
void attend_patches(PortableTiles, const runtime::Queue& queue, const PatchPass& pass, int heads);

}  // namespace moraine::gpu
