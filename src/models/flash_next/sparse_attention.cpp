#include "models/flash_next/sparse_attention.h"

#include "compute/routines/routine.h"
#include "models/blocks/rope.h"

namespace moraine::models {

SparseAttentionBlock::SparseAttentionBlock(Loader& loader, int layer, const AttentionStyle& style, int block_size)
    : attention_(loader, layer, style) {
  const Keys& keys = loader.keys();
  const int size = keys.size("attention.indexer.key_length", kMaxHeadSize);
  keys.require_multiple("attention.indexer.key_length", size, 8);
  const int positions = keys.size("attention.indexer.top_k", kMaxWidth);
  keys.require_multiple("attention.indexer.top_k", positions, block_size);
  indexer_ = {.keys = {0, size, block_size, loader.kv_type() != compute::KvType::F32},
              .heads = keys.size("attention.indexer.head_count", kMaxHeads),
              .budget = positions / block_size,
              .chooses_positions = true};
  indexer_.keys.offset = loader.add_to_page(indexer_.keys.page_bytes());
  raw_keys_ = {0, size, block_size - 1};
  raw_keys_.offset = loader.add_to_recurrent_state(raw_keys_.bytes());

  const int rotary_size = rotary_size_of(keys, size);
  const Rope rope = load_rope(loader, rotary_size);
  const float* frequencies = loader.upload(rope.frequencies);
  const auto norm_and_rope = [&](std::string_view norm) {
    return compute::NormAndRope{size, load_head_norm(loader, in_layer(layer, norm), size, rope), loader.epsilon(),
                                rotary_size / 2, frequencies};
  };
  query_rope_ = norm_and_rope("indexer.q_norm.weight");
  key_rope_ = norm_and_rope("indexer.k_norm.weight");
  query_ = loader.matrix(in_layer(layer, "indexer.q_proj.weight"), loader.width(), indexer_.heads * size);
  key_ = loader.matrix(in_layer(layer, "indexer.k_proj.weight"), loader.width(), size);
}

void SparseAttentionBlock::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  compute::Selection chosen = {nullptr, indexer_.budget + 1, indexer_.keys.ratio};
  chosen.lists = pass.device.scratch().take<int>(static_cast<size_t>(pass.batch.count) * chosen.stride);
  const compute::Rows queries = pass.rows(query_.out);
  const compute::Rows keys = pass.rows(key_.out);
  // The indexer's projections stay off the branch: there they would wait for the attention's, which fill the GPU.
  pass.project(in, {{query_, {queries}}, {key_, {keys}}});
  pass.device.fork([&] { select(pass, queries, keys, chosen); });
  // A short prompt sees everything, and is faster without the list. The bits are the same.
  bool sees_all = pass.batch.is_prompt;
  pass.for_each_sequence(
      [&](int /*first*/, const compute::Batch& rows) { sees_all &= indexer_.most_choices(rows) <= indexer_.budget; });
  attention_.add(pass, in, sees_all ? compute::Selection{} : chosen);
}

void SparseAttentionBlock::select(const Pass& pass, compute::Rows queries, compute::Rows keys,
                                  const compute::Selection& chosen) const {
  const auto scope = pass.scope();
  compute::Indexer indexer = indexer_;
  indexer.queries = pass.rows(query_.out);
  indexer.chosen = chosen;

  pass.device.run(compute::PoolKeys{pass.batch, key_rope_, keys, raw_keys_, indexer.keys, pass.rows(key_.out)});
  if (pass.batch.is_prompt) pass.remember(keys, raw_keys_);
  pass.device.run(compute::RotateQueries{pass.batch, query_rope_, queries, indexer.queries});
  pass.select(indexer);
}

}  // namespace moraine::models
