#pragma once

#include <optional>

#include "compute/routines/ring_buffer.h"
#include "compute/selection.h"
#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models::glm5 {

/// Chooses the pools of positions that a row attends to, besides the incomplete last one.
class PoolIndexer {
 public:
  PoolIndexer(Loader& loader, int layer, int query_rank);

  /// The sizes of a selection, without its memory.
  static compute::Selection empty_selection(const Keys& keys);

  void store(const Pass& pass, compute::Operand in) const;
  /// After `store`.
  void select(const Pass& pass, compute::Operand in, compute::Operand query, const compute::Selection& chosen) const;

 private:
  compute::Indexer indexer_;
  compute::RingBuffer recent_;
  compute::Matrix key_, gate_, query_, head_weights_;
  const float *key_norm_, *key_bias_, *places_;
  float epsilon_;
};

/// Multi-head latent attention (MLA) without RoPE, to the positions that an indexer selects. The KV cache holds only
/// the latent: each head's key matrix is applied to its query instead, and its value matrix to its result.
class PooledAttention {
 public:
  PooledAttention(Loader& loader, int layer);

  /// Whether the layer takes the selection of the last such layer before it, which is then in `Pass::carried`.
  static bool borrows_selection(const Loader& loader, int layer);

  void add(const Pass& pass, compute::Operand in) const;
  /// Only keeps what later rows need of these.
  void store(const Pass& pass, compute::Operand in) const;

 private:
  compute::Matrix query_down_, query_up_, latent_, keys_, values_, output_;
  const float *query_norm_, *latent_norm_;
  float epsilon_;
  int heads_;
  compute::PagedRows latents_;
  compute::Selection selection_;
  std::optional<PoolIndexer> indexer_;
};

}  // namespace moraine::models::glm5
