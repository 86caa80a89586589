#include "models/deepseek/latent_cache.h"

#include "base/error.h"
#include "compute/routines/routine.h"

namespace moraine::models {
namespace {

constexpr int kMaxChosen = 1 << 16;

compute::PagedRows add_paged_rows(Loader& loader, int width, int ratio) {
  compute::PagedRows rows = {0, width, ratio, loader.kv_type() != compute::KvType::F32};
  rows.offset = loader.add_to_page(rows.page_bytes());
  return rows;
}

compute::RingBuffer add_ring(Loader& loader, int width, int reach) {
  compute::RingBuffer ring = {0, width, reach};
  ring.offset = loader.add_to_recurrent_state(ring.bytes());
  return ring;
}

int read_key_size(const Keys& keys, int rotary_size) {
  constexpr std::string_view kKey = "attention.indexer.key_length";
  const int size = keys.size(kKey, kMaxHeadSize);
  keys.require_multiple(kKey, size, 8);
  if (size < rotary_size)
    fail("{} is {}, which is less than {}.", keys.name(kKey), size, keys.name("rope.dimension_count"));
  return size;
}

}  // namespace

Compressor::Compressor(Loader& loader, int layer, int ratio, int latent_size, const compute::TailRope& rope)
    : rope_(rope),
      pages_{add_paged_rows(loader, latent_size, ratio),
             add_paged_rows(loader, read_key_size(loader.keys(), 2 * rope.pairs), ratio)},
      value_(loader.matrix(in_layer(layer, "attn_compressor_kv.weight"), loader.width(), latent_size)),
      key_(loader.matrix(in_layer(layer, "indexer.attn_k.weight"), latent_size, pages_.keys.width)),
      norm_(loader.floats(in_layer(layer, "attn_compressor_norm.weight"), {latent_size})),
      key_norm_(loader.floats(in_layer(layer, "indexer.k_norm.weight"), {key_.out})),
      epsilon_(loader.epsilon()) {
  if (ratio == 1) return;
  gate_ = loader.matrix(in_layer(layer, "attn_compressor_gate.weight"), loader.width(), latent_size);
  past_values_ = add_ring(loader, latent_size, ratio - 1);
  past_gates_ = add_ring(loader, latent_size, ratio - 1);
}

void Compressor::store(const Pass& pass, compute::Operand in) const {
  // Every row is compressed, though only one that completes a group is stored: a recorded step cannot know which will.
  const auto scope = pass.scope();
  const compute::Operand latent = pass.operand(value_.out);
  const compute::Rows key = pass.rows(key_.out);
  pass.device.normalise(pool(pass, in), norm_, epsilon_, latent);
  pass.project(latent, {{key_, {key}}});
  pass.device.run(compute::StoreCompressed{
      pass.batch, rope_, latent.values, {key, key_norm_, epsilon_}, pages_.latents, pages_.keys});
}

compute::Rows Compressor::pool(const Pass& pass, compute::Operand in) const {
  const compute::Rows values = pass.rows(value_.out);
  if (pages_.latents.ratio == 1) {
    pass.project(in, {{value_, {values}}});
    return values;
  }
  const compute::Rows gates = pass.rows(gate_.out);
  const compute::Rows pooled = pass.rows(value_.out);
  pass.project(in, {{value_, {values}}, {gate_, {gates}}});
  pass.device.run(compute::PoolLatents{pass.batch, values, gates, past_values_, past_gates_, pooled});
  pass.remember(values, past_values_);
  pass.remember(gates, past_gates_);
  return pooled;
}

void SharedSelection::begin(const Pass& pass) {
  rows_ = pass.batch.count;
  selection_.lists = pass.device.scratch().take<int>(static_cast<size_t>(rows_) * selection_.stride);
}

LatentSelector::LatentSelector(Loader& loader, int layer, const LatentRole& role, int query_rank, SharedLatents& shared)
    : role_(role) {
  const Keys& keys = loader.keys();
  if (role.compresses)
    shared.chosen = std::make_shared<SharedSelection>(keys.size("attention.indexer.top_k", kMaxChosen), 1);
  if (role.names_candidates) {
    shared.candidates =
        std::make_shared<SharedSelection>(keys.size("attention.indexer.candidate_top_k_blocks", kMaxChosen),
                                          keys.size("attention.indexer.candidate_block_size", compute::kPageTokens));
  }
  shared_ = shared;
  const int heads = keys.size("attention.indexer.head_count", kMaxHeads);
  head_weights_ = loader.matrix(in_layer(layer, "indexer.proj.weight"), loader.width(), heads);
  query_ = loader.matrix(in_layer(layer, "indexer.attn_q_b.weight"), query_rank, heads * shared.pages.keys.width);
}

void LatentSelector::begin(const Pass& pass) const {
  if (role_.compresses) shared_.chosen->begin(pass);
  if (role_.names_candidates) shared_.candidates->begin(pass);
}

void LatentSelector::select(const Pass& pass, compute::Operand in, compute::Operand query,
                            const compute::Turns& turns) const {
  const compute::PagedRows& keys = shared_.pages.keys;
  const auto scope = pass.scope();
  const compute::Rows queries = pass.rows(query_.out);
  const compute::Rows head_weights = pass.rows(head_weights_.out);
  pass.project(in, {{head_weights_, {head_weights}}});  // The reference's constant factor changes no rank.
  pass.project(query, {{query_, {queries}}});
  pass.device.run(compute::TurnHeads{turns, keys.width, queries});

  const compute::Selection chosen = shared_.chosen->of(pass);
  compute::Indexer indexer = {keys, head_weights.width, chosen.capacity, queries, head_weights.data, chosen};
  if (role_.keeps_to_candidates) indexer.among = shared_.candidates->of(pass);
  if (role_.names_candidates) indexer.candidates = shared_.candidates->of(pass);
  pass.select(indexer);
}

}  // namespace moraine::models
