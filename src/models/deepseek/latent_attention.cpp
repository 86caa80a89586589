#include "models/deepseek/latent_attention.h"

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "compute/routines/routine.h"
#include "models/blocks/rope.h"

namespace moraine::models {
namespace {

constexpr int kMaxLatentWindow = 1 << 14;

compute::LatentAttention load_attention(Loader& loader, int layer, int block) {
  const Keys& keys = loader.keys();
  compute::LatentAttention attention;
  attention.heads = keys.size("attention.head_count", kMaxHeads);
  attention.size = keys.size("attention.key_length", kMaxHeadSize);
  keys.require_multiple("attention.key_length", attention.size, 8);
  if (keys.get("attention.head_count_kv", 1) != 1) keys.refuse("attention.head_count_kv", "several latents a token");
  if (keys.get("attention.value_length", attention.size) != attention.size)
    keys.refuse("attention.value_length", "keys and values of different sizes");
  attention.score_scale = 1 / std::sqrt(static_cast<float>(attention.size));
  attention.sinks = loader.floats(in_layer(layer, "attn_sinks.weight"), {attention.heads});
  attention.full_precision = loader.kv_type() == compute::KvType::F32;
  attention.is_block = block > 0;
  attention.window = {0, attention.size, keys.size("attention.sliding_window", kMaxLatentWindow) + block - 1};
  attention.window.offset = loader.add_to_recurrent_state(attention.window.bytes());
  return attention;
}

/// YaRN's slower frequencies apply only in layers that see beyond their window, and its gain applies in none.
compute::TailRope load_tail_rope(Loader& loader, int head_size, bool sees_far) {
  const Keys& keys = loader.keys();
  const std::string_view base_key = sees_far ? "attention.compress_rope_freq_base" : "rope.freq_base";
  keys.positive(base_key);
  std::vector<float> frequencies = plain_frequencies(keys, rotary_size_of(keys, head_size), base_key);
  const auto scaling = keys.get<std::string>("rope.scaling.type", "yarn");
  if (scaling != "yarn" && scaling != "none") keys.refuse("rope.scaling.type", printable(scaling) + " rope scaling");
  if (sees_far && scaling == "yarn") slow_by_yarn(keys, {base_key}, frequencies);
  return {loader.upload(frequencies), static_cast<int>(frequencies.size())};
}

/// Each group of heads has its own rows of the matrix. Some files give the groups an axis.
compute::Matrix load_groups(Loader& loader, int layer, const compute::LatentAttention& attention) {
  const Keys& keys = loader.keys();
  const int groups = keys.size("attention.output_group_count", attention.heads);
  keys.require_multiple("attention.head_count", attention.heads, groups);
  const int in = attention.heads / groups * attention.size;
  const int rank = keys.size("attention.output_lora_rank", kMaxWidth / groups);
  const std::string name = in_layer(layer, "attn_output_a.weight");
  if (loader.file().tensor(name).dim(2) == 1) return loader.matrix(name, in, groups * rank);
  const RowRange all[] = {{0, groups * rank}};
  return loader.gather(loader.claim(name, {in, rank, groups}), all);
}

}  // namespace

LatentAttentionBlock::LatentAttentionBlock(Loader& loader, int layer, const LatentRole& role, SharedLatents& shared)
    : attention_(load_attention(loader, layer, role.block)),
      rope_(load_tail_rope(loader, attention_.size, role.ratio > 0)),
      query_down_(loader.matrix(in_layer(layer, "attn_q_a.weight"), loader.width(),
                                loader.keys().size("attention.q_lora_rank", kMaxWidth))),
      query_up_(loader.matrix(in_layer(layer, "attn_q_b.weight"), query_down_.out, attention_.heads * attention_.size)),
      latent_(loader.matrix(in_layer(layer, "attn_kv.weight"), loader.width(), attention_.size)),
      groups_(load_groups(loader, layer, attention_)),
      output_(loader.matrix(in_layer(layer, "attn_output_b.weight"), groups_.out, loader.width())),
      query_norm_(loader.floats(in_layer(layer, "attn_q_a_norm.weight"), {query_down_.out})),
      latent_norm_(loader.floats(in_layer(layer, "attn_kv_a_norm.weight"), {attention_.size})),
      epsilon_(loader.epsilon()) {
  if (role.compresses) shared.pages = compressor_.emplace(loader, layer, role.ratio, attention_.size, rope_).pages();
  if (role.selects) selector_.emplace(loader, layer, role, query_down_.out, shared);
  if (role.ratio > 0) {
    attention_.compressed = shared.pages.latents;
    chosen_ = shared.chosen;
  }
  if (role.is_joined) loader.join_to_previous_layer();
}

void LatentAttentionBlock::add(const Pass& pass, compute::Operand in) const {
  if (compressor_) compressor_->store(pass, in);
  const auto scope = pass.scope();
  compute::LatentAttention attention = attention_;
  attention.fresh = pass.rows(attention.size);
  attention.turns = {pass.device.scratch().take<compute::Pair>(pass.batch.count * rope_.pairs), rope_.pairs};
  attention.rows = pass.operand(query_up_.out);
  if (chosen_) attention.selection = chosen_->of(pass);
  prepare(pass, in, attention);
  pass.for_each_sequence([&](int first, const compute::Batch& rows) {
    pass.device.run(compute::AttendLatent{rows, attention.slice(first, rows.count)});
  });
  if (!attention.is_block) pass.remember(attention.fresh, attention.window);

  const compute::Operand grouped = pass.operand(groups_.out);
  pass.device.project_groups(attention.rows, groups_, grouped.values);
  pass.project(pass.rounded_for(output_, grouped), {{output_, pass.result}});
}

void LatentAttentionBlock::store(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::RawRows raw = {pass.rows(latent_.out), latent_norm_, epsilon_};
  const compute::Rows latents = pass.rows(latent_.out);
  pass.project(in, {{latent_, {raw.rows}}});
  pass.device.run(compute::PrepareLatents{pass.batch, rope_, raw, latents});
  pass.remember(latents, attention_.window);
}

void LatentAttentionBlock::prepare(const Pass& pass, compute::Operand in, compute::LatentAttention& attention) const {
  const auto scope = pass.scope();
  const compute::RawRows raw_query = {pass.rows(query_down_.out), query_norm_, epsilon_};
  const compute::RawRows raw_latent = {pass.rows(latent_.out), latent_norm_, epsilon_};
  const compute::Operand query = pass.operand(query_down_.out);
  pass.project(in, {{query_down_, {raw_query.rows}}, {latent_, {raw_latent.rows}}});
  pass.device.run(
      compute::PrepareLatents{pass.batch, rope_, raw_latent, attention.fresh, attention.turns, raw_query, query});
  pass.project(query, {{query_up_, {attention.rows.values}}});
  if (selector_) selector_->select(pass, in, query, attention.turns);
}

}  // namespace moraine::models
