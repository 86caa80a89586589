// Compiled with what avx512.cpp takes, and with VBMI and GFNI: Zen 4, Ice Lake and later.

#include "compute/cpu/kernels/byte_codebooks.h"
#include "compute/cpu/kernels/table.h"
#include "compute/cpu/kernels/vector_product.h"

namespace moraine::compute::cpu {
namespace {

struct Avx512Vbmi : Vectors512<Avx512Vbmi> {};

}  // namespace

template <class Format>
  requires Format::kHasCodebook
struct GroupReader<Avx512Vbmi, Format> : ByteCodebookReader<Avx512Vbmi, Format> {};

namespace {

void amx_product(const Product& product) {
  // With fewer inputs, waking the matrix units costs more than they gain.
  if (quant::is_float(product.weights.type) || product.count < 2 * kTileInputs)
    return vector_product<Avx512Vbmi>(product);
  const Tiles<Avx512Vbmi> tiles;
  QuantisedProduct<Avx512Vbmi, true>(product).run();
}

}  // namespace

constexpr Kernels kAvx512VbmiKernels = kernel_table<Avx512Vbmi>(vector_product<Avx512Vbmi>);
constexpr Kernels kAmxKernels = kernel_table<Avx512Vbmi>(amx_product);

}  // namespace moraine::compute::cpu
