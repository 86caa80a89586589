#pragma once

#include "compute/cpu/kernels/float_product.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/quantised_product.h"

namespace moraine::compute::cpu {

template <class Simd>
void vector_product(const Product& product) {
  switch (product.weights.type) {
    case quant::Type::F32:
      return FloatProduct<Simd, quant::Type::F32>(product).run();
    case quant::Type::F16:
      return FloatProduct<Simd, quant::Type::F16>(product).run();
    case quant::Type::BF16:
      return FloatProduct<Simd, quant::Type::BF16>(product).run();
    default:
      return QuantisedProduct<Simd>(product).run();
  }
}

}  // namespace moraine::compute::cpu
