#pragma once

// A matrix kernel keeps its format's codebook at the start of its dynamic shared memory.

#include <algorithm>

#include "compute/gpu/kernels/products.h"
#include "compute/gpu/vendor/overlap.h"
#include "quant/formats.h"

namespace moraine::gpu {

/// 0 for a type without a codebook.
MORAINE_SHARED int codebook_bytes(quant::Type type) {
  int bytes = 0;
  quant::dispatch(type, [&]<class Format>(Format) {
    if constexpr (Format::kHasCodebook) bytes = sizeof(Format::codebook());
  });
  return bytes;
}

/// The whole block starts to copy a type's codebook there.
MORAINE_DEVICE void stage_codebook(quant::Type type) {
  const uint32_t* codebook = nullptr;
  quant::dispatch(type, [&]<class Format>(Format) {
    if constexpr (Format::kHasCodebook) codebook = Format::codebook();
  });
  const int entries = codebook_bytes(type) / 4;
  MORAINE_UNROLL_BY(1)
  for (int entry = 4 * thread(); entry < entries; entry += 4 * static_cast<int>(blockDim.x))
    start_copy(dynamic_shared<uint32_t>() + entry, as_global(codebook) + entry);
}

inline int largest_codebook(const Products& products) {
  int bytes = 0;
  for (const Products::Part& part : products.all_parts()) bytes = std::max(bytes, codebook_bytes(part.type));
  return bytes;
}

MORAINE_DEVICE uint32_t codebook_entry(uint32_t index) { return dynamic_shared<uint32_t>()[index]; }

}  // namespace moraine::gpu
