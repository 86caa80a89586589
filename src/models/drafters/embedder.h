#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/architecture.h"

namespace moraine::models {

/// Brings a batch's plain embeddings to a draft head, wherever the model's first layer is.
class Embedder {
 public:
  /// Takes the head's tensor `own` if there is one, and otherwise the model's table in host memory.
  Embedder(Loader& loader, const compute::Matrix& models, const std::string& own);

  void announce(std::span<const Recent> rows);
  /// Puts `mask` in the place of all announced tokens but the first.
  void mask_block(int mask);
  /// In scratch memory.
  compute::Rows bring(const Pass& pass) const;

 private:
  compute::Matrix table_;
  compute::Rows staging_;
  std::vector<int> tokens_;
};

}  // namespace moraine::models
