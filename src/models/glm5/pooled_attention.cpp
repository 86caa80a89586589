#include "models/glm5/pooled_attention.h"

#include <cmath>

#include "compute/routines/routine.h"

namespace moraine::models::glm5 {
namespace {

std::string weight_of(int layer, std::string_view name) { return in_layer(layer, fmt::format("{}.weight", name)); }

compute::PagedRows add_paged_rows(Loader& loader, std::string_view size_key, int ratio) {
  const int size = loader.keys().size(size_key, kMaxHeadSize);
  loader.keys().require_multiple(size_key, size, 8);
  compute::PagedRows rows = {0, size, ratio, loader.kv_type() != compute::KvType::F32};
  rows.offset = loader.add_to_page(rows.page_bytes());
  return rows;
}

/// A matrix for each head, one after another.
compute::Matrix load_by_head(Loader& loader, const std::string& name, int in, int out, int heads) {
  const RowRange all[] = {{0, int64_t{heads} * out}};
  return loader.gather(loader.claim(name, {in, out, heads}), all);
}

}  // namespace

compute::Selection PoolIndexer::empty_selection(const Keys& keys) {
  const int pool = keys.size("attention.indexer.kpool", compute::kPageTokens);
  if (compute::kPageTokens % pool != 0) keys.refuse("attention.indexer.kpool", fmt::format("pools of {} tokens", pool));
  if (!keys.get("attention.indexer.kpool_select_tail", true))
    keys.refuse("attention.indexer.kpool_select_tail", "attention that skips the latest tokens");
  const int positions = keys.size("attention.indexer.top_k", kMaxWidth);
  keys.require_multiple("attention.indexer.top_k", positions, pool);
  return {nullptr, positions / pool + 1, pool};
}

PoolIndexer::PoolIndexer(Loader& loader, int layer, int query_rank)
    : epsilon_(loader.keys().positive("attention.layer_norm_epsilon", 1e-6F)) {
  const compute::Selection selection = empty_selection(loader.keys());
  indexer_ = {.keys = add_paged_rows(loader, "attention.indexer.key_length", selection.block_size),
              .heads = loader.keys().size("attention.indexer.head_count", kMaxHeads),
              .budget = selection.capacity - 1,
              .chooses_positions = true};
  const int size = indexer_.keys.width;
  recent_ = {0, 2 * size, selection.block_size - 1};
  recent_.offset = loader.add_to_recurrent_state(recent_.bytes());
  key_ = loader.matrix(weight_of(layer, "indexer.attn_k"), loader.width(), size);
  gate_ = loader.matrix(weight_of(layer, "indexer_compressor_gate"), loader.width(), size);
  query_ = loader.matrix(weight_of(layer, "indexer.attn_q_b"), query_rank, indexer_.heads * size);
  head_weights_ = loader.matrix(weight_of(layer, "indexer.proj"), loader.width(), indexer_.heads);
  key_norm_ = loader.floats(weight_of(layer, "indexer.k_norm"), {size});
  key_bias_ = loader.floats(in_layer(layer, "indexer.k_norm.bias"), {size});
  places_ = loader.floats(weight_of(layer, "indexer_compressor_ape"), {size, selection.block_size});
}

void PoolIndexer::store(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::Rows raw = pass.rows(recent_.width);
  pass.project(in, {{key_, {raw}}, {gate_, {raw.from_column(key_.out)}}});
  pass.device.run(compute::NormaliseLayer{raw, key_norm_, key_bias_, epsilon_, {raw}, key_.out});
  pass.device.run(compute::glm5::PoolByGates{pass.batch, raw, places_, recent_, indexer_.keys});
  if (pass.batch.is_prompt) pass.remember(raw, recent_);
}

/// The scores lack the reference's constant factors, which do not change their order.
void PoolIndexer::select(const Pass& pass, compute::Operand in, compute::Operand query,
                         const compute::Selection& chosen) const {
  const auto scope = pass.scope();
  const compute::Rows head_weights = pass.rows(head_weights_.out);
  compute::Indexer indexer = indexer_;
  indexer.queries = pass.rows(query_.out);
  indexer.head_weights = head_weights.data;
  indexer.chosen = chosen;
  pass.project(in, {{head_weights_, {head_weights}}});
  pass.project(query, {{query_, {indexer.queries}}});
  pass.select(indexer);
}

bool PooledAttention::borrows_selection(const Loader& loader, int layer) {
  constexpr std::string_view kHasOwn = "attention.indexer.types";
  return layer < loader.layers() && loader.keys().is_list(kHasOwn) && !loader.keys().flag_of_layer(kHasOwn, layer);
}

PooledAttention::PooledAttention(Loader& loader, int layer)
    : epsilon_(loader.epsilon()),
      heads_(loader.keys().size("attention.head_count", kMaxHeads)),
      latents_(add_paged_rows(loader, "attention.kv_lora_rank", 1)),
      selection_(PoolIndexer::empty_selection(loader.keys())) {
  const Keys& keys = loader.keys();
  if (keys.get("rope.dimension_count", 0) != 0) keys.refuse("rope.dimension_count", "RoPE in its MLA");
  const int rank = keys.size("attention.q_lora_rank", kMaxWidth);
  const int key_size = keys.size("attention.key_length_mla", kMaxHeadSize);
  const int value_size = keys.size("attention.value_length_mla", kMaxHeadSize);
  query_down_ = loader.matrix(weight_of(layer, "attn_q_a"), loader.width(), rank);
  query_norm_ = loader.floats(weight_of(layer, "attn_q_a_norm"), {rank});
  query_up_ = loader.matrix(weight_of(layer, "attn_q_b"), rank, heads_ * key_size);
  latent_ = loader.matrix(weight_of(layer, "attn_kv_a_mqa"), loader.width(), latents_.width);
  latent_norm_ = loader.floats(weight_of(layer, "attn_kv_a_norm"), {latents_.width});
  keys_ = load_by_head(loader, weight_of(layer, "attn_k_b"), key_size, latents_.width, heads_);
  values_ = load_by_head(loader, weight_of(layer, "attn_v_b"), latents_.width, value_size, heads_);
  output_ = loader.matrix(weight_of(layer, "attn_output"), values_.out, loader.width());
  if (!borrows_selection(loader, layer)) indexer_.emplace(loader, layer, rank);
}

void PooledAttention::store(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::Rows raw = pass.rows(latent_.out);
  pass.project(in, {{latent_, {raw}}});
  pass.device.run(compute::glm5::StoreLatents{pass.batch, raw, latent_norm_, epsilon_, latents_});
  if (indexer_) indexer_->store(pass, in);
}

void PooledAttention::add(const Pass& pass, compute::Operand in) const {
  store(pass, in);
  const auto scope = pass.scope();
  compute::LatentAttention attention = {.heads = heads_,
                                        .size = latents_.width,
                                        .score_scale = 1 / std::sqrt(static_cast<float>(keys_.in)),
                                        .full_precision = !latents_.is_half,
                                        .compressed = latents_,
                                        .selection = selection_,
                                        .rows = pass.operand(keys_.out)};
  const compute::Rows lists = pass.carried.width > 0 ? pass.carried : pass.rows(selection_.stride);
  attention.selection.lists = reinterpret_cast<int*>(lists.data);
  {
    const auto inner_scope = pass.scope();
    const compute::Rows raw = pass.rows(query_down_.out);
    const compute::Operand query = pass.operand(query_down_.out), heads = pass.operand(query_up_.out);
    pass.project(in, {{query_down_, {raw}}});
    pass.device.normalise(raw, query_norm_, epsilon_, query);
    pass.project(query, {{query_up_, {heads.values}}});
    pass.device.project_groups(pass.rounded_for(keys_, heads), keys_, attention.rows.values);
    if (indexer_) indexer_->select(pass, in, query, attention.selection);
  }
  pass.for_each_sequence([&](int first, const compute::Batch& rows) {
    pass.device.run(compute::AttendLatent{rows, attention.slice(first, rows.count)});
  });
  const compute::Operand values = pass.operand(values_.out);
  pass.device.project_groups(attention.rows, values_, values.values);
  pass.project(pass.rounded_for(output_, values), {{output_, pass.result}});
}

}  // namespace moraine::models::glm5
