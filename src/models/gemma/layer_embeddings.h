#pragma once

#include <memory>

#include "models/architecture.h"
#include "models/table.h"

namespace moraine::models::gemma {

/// The small models' per-layer embeddings: a short vector for each token and each layer, from a table on disk and from
/// the token's embedding. They lie at the start of `Pass::carried`.
class LayerEmbeddings {
 public:
  /// The block that adds a layer's vector to the residual, as far as a gate lets it.
  class Block {
   public:
    Block(Loader& loader, int layer, const LayerEmbeddings& embeddings);
    void add(const Pass& pass, compute::Operand in) const;

   private:
    compute::Matrix gate_, output_;
    int first_, total_;
  };

  LayerEmbeddings(Loader& loader, int size);

  /// Of all layers' vectors together.
  int width() const { return projection_.out; }
  void announce(const Announcement& tokens) const;
  /// Before the first layer.
  void make(const Pass& pass) const;

 private:
  int size_;
  std::shared_ptr<Table> table_;
  compute::Matrix projection_;
  const float* norm_;
  float epsilon_;
};

}  // namespace moraine::models::gemma
