#pragma once

#include <vector>

#include "models/loader.h"

namespace moraine::models {

/// Refuses weights that would be multiplied in a type that has no kernels.
void require_kernels(const gguf::Tensor& weights, quant::Type type);

/// The `Matrix::scale` of each of the `count` matrices in a tensor: what the file has under the tensor's name with
/// `.scale` for `.weight`, or 1.
std::vector<float> matrix_scales(Loader& loader, const gguf::Tensor& weights, int count);

}  // namespace moraine::models
