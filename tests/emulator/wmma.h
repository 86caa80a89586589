#pragma once

// AMD's 16 x 16 x 16 WMMA instructions on a 32-lane wave, D = A x B + C, written from AMD's description of where each
// element lies and without regard to the product's `WmmaLayout`.
//
// RDNA 3, from the formulas of InstCalcGfx11 in github.com/ROCm/amd_matrix_instruction_calculator:
//   A[i][k] is element k of lanes i and i + 16, B[k][j] of lanes j and j + 16.
//   C[i][j] and D[i][j] are register floor(16 i / 32) of lane (16 i) % 32 + j.
// RDNA 4, from WmmaTraitsBase<gfx12_t> in github.com/ROCm/composable_kernel:
//   A[i][k] is element k % 8 of lane 16 floor(k / 8) + i, and B[k][j] likewise with j.
//   C[i][j] and D[i][j] are register i % 8 of lane 16 floor(i / 8) + j.

#include <cstdint>

#include "emulator/block.h"

namespace moraine::emulator {

/// One lane's registers of A and of B.
struct WmmaOperands {
  uint32_t a[8];
  uint32_t b[8];
};

/// Adds the running lane's part of A x B to its registers of C, given the operands of all lanes.
void add_wmma_bytes(const WmmaOperands* lanes, int* sums);
void add_wmma_halves(const WmmaOperands* lanes, float* sums);
void add_wmma_bf16(const WmmaOperands* lanes, float* sums);

}  // namespace moraine::emulator
