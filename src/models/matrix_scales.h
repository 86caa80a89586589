#pragma once

#include <vector>

#include "models/loader.h"

namespace moraine::models {

/// The `Matrix::scale` of each of the `count` matrices in a tensor: what the file has under the tensor's name with
/// `.scale` for `.weight`, or 1. Refuses a tensor that cannot be multiplied at all.
std::vector<float> matrix_scales(Loader& loader, const gguf::Tensor& weights, int count);

}  // namespace moraine::models
