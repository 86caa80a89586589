#include "models/inkling/attention.h"

namespace moraine::models::inkling {
namespace {

using compute::inkling::PrepareQueries;

constexpr int kRelativeSize = PrepareQueries::kRelativeSize;
constexpr int kMaxDistances = 1 << 14;

std::vector<AttentionHeads> load_heads(Loader& loader, int layer, int window, int passes) {
  std::vector<AttentionHeads> heads;
  while (std::ssize(heads) < passes)
    heads.emplace_back(loader, layer, AttentionStyle{.normalises_values = true, .rotates = false, .window = window});
  return heads;
}

/// The file has a row for each distance.
const float* load_bias_table(Loader& loader, int layer, int distances) {
  const std::vector<float> stored =
      loader.host_floats(in_layer(layer, "attn_rel_bias.weight"), {kRelativeSize, distances});
  std::vector<float> table(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) table[i % kRelativeSize * distances + i / kRelativeSize] = stored[i];
  return loader.upload(table);
}

}  // namespace

Attention::Attention(Loader& loader, int layer, int window, int passes)
    : heads_(load_heads(loader, layer, window, passes)),
      convolution_(loader, layer, {"attn_k_conv.weight", "attn_v_conv.weight"}, heads_[0].kv_width(), passes),
      distances_(
          loader.keys().size(window > 0 ? "attention.sliding_window" : "attention.relative_extent", kMaxDistances)) {
  const Keys& keys = loader.keys();
  if (keys.size("attention.relative_length", kMaxHeadSize) != kRelativeSize)
    keys.refuse("attention.relative_length", fmt::format("relative queries of other than {} values", kRelativeSize));
  const auto name = [&](std::string_view part) { return in_layer(layer, fmt::format("attn_{}.weight", part)); };
  const auto from_input = [&](std::string_view part, int out) {
    return loader.matrix(name(part), loader.width(), out);
  };
  const compute::Attention& sizes = heads_[0].settings();
  query_ = from_input("q", heads_[0].query_width());
  key_ = from_input("k", heads_[0].kv_width());
  value_ = from_input("v", heads_[0].kv_width());
  relative_ = from_input("rel", sizes.heads * kRelativeSize);
  sinks_ = from_input("sink_proj", sizes.heads);
  gate_ = from_input("gate", query_.out);
  output_ = loader.matrix(name("output"), query_.out, loader.width());
  const int taps = sizes.kv_heads * Convolution::Work::kTaps;
  if (window == 0) dynamic_taps_ = {from_input("k_conv_proj", taps), from_input("v_conv_proj", taps)};
  prepare_ = {
      .heads = sizes.heads,
      .query_clip = {loader.floats(name("q_clip"), {sizes.head_size, sizes.heads}), keys.positive("attention.qk_clip")},
      .relative_clip = {loader.floats(name("rel_clip"), {kRelativeSize, sizes.heads}),
                        keys.positive("attention.relative_clip")},
      .bias_table = load_bias_table(loader, layer, distances_),
      .growth = window > 0 ? 0 : keys.get("attention.log_scale_alpha", 0.0F),
      .floor = static_cast<float>(keys.size("attention.log_scale_floor", kMaxWindow))};
}

compute::Rows Attention::keys_and_values(const Pass& pass, int round, const Inputs& in) const {
  const compute::Rows convolved = pass.rows(2 * key_.out);
  const auto scope = pass.scope();
  const compute::Rows raw = pass.rows(convolved.width);
  const compute::Rows raw_values = raw.from_column(key_.out);
  compute::Rows taps;
  if (dynamic_taps_) {
    const auto& [of_keys, of_values] = *dynamic_taps_;
    taps = pass.rows(2 * of_keys.out);
    pass.project(in[1], {{key_, {raw}}, {of_keys, {taps}}});
    pass.project(in[2], {{value_, {raw_values}}, {of_values, {taps.from_column(of_keys.out)}}});
  } else {
    pass.project(in[1], {{key_, {raw}}});
    pass.project(in[2], {{value_, {raw_values}}});
  }
  const compute::Attention& sizes = heads_[0].settings();
  convolution_.run(pass, round,
                   {.fresh = raw,
                    .head_size = sizes.head_size,
                    .out = convolved,
                    .dynamic_taps = taps,
                    .clipped_heads = sizes.kv_heads,
                    .clip = prepare_.query_clip.limit});
  return convolved;
}

void Attention::run(const Pass& pass, int round, const Inputs& in, compute::Rows out) const {
  const auto scope = pass.scope();
  const compute::Rows keys = keys_and_values(pass, round, in);
  PrepareQueries prepare = prepare_;
  prepare.batch = pass.batch;
  prepare.queries = pass.rows(query_.out);
  prepare.relative = pass.rows(relative_.out);
  prepare.biases = pass.rows(prepare.heads * distances_);
  const compute::AttentionInput heads = {.queries = prepare.queries,
                                         .keys = keys,
                                         .values = keys.from_column(key_.out),
                                         .gates = pass.rows(gate_.out),
                                         .sinks = pass.rows(sinks_.out),
                                         .distance_biases = prepare.biases};
  pass.project(
      in[0],
      {{query_, {heads.queries}}, {gate_, {heads.gates}}, {relative_, {prepare.relative}}, {sinks_, {heads.sinks}}});
  pass.device.run(prepare);
  const compute::Operand attended = pass.operand(output_.in);
  heads_[round].attend(pass, heads, attended);
  pass.project(attended, {{output_, {out}}});
}

}  // namespace moraine::models::inkling
