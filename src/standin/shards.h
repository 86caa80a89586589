#pragma once

#include <span>
#include <string_view>

#include "gguf/tensor.h"

namespace moraine::standin {

inline constexpr std::string_view kTableName = "per_layer_token_embd.weight";

/// How a published model is cut into files, which count from 0.
struct Shards {
  int first = 0;  ///< From this one to `last`, they share the tensors in order. Those before it hold none.
  int last = 0;
  bool table_apart = false;  ///< Whether the table has the next one to itself.
  bool dense_apart = false;  ///< Whether all but the experts and the table lie in one more.
  /// If not empty, the table's file ends so, and not in its number.
  std::string_view table_suffix{};
};

void divide(std::span<gguf::Tensor> tensors, const Shards& shards);

/// Deals the tensors out in turn. Throws `UsageError` if there are too few.
void deal(std::span<gguf::Tensor> tensors, int shards);

}  // namespace moraine::standin
