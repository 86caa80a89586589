#include "models/blocks/attention_heads.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"

namespace moraine::models {
namespace {

std::string key_for(const Keys& keys, const AttentionStyle& style, std::string_view usual) {
  const std::string in_windows = std::string(usual) + "_swa";
  return style.window.value_or(0) > 0 && keys.has(in_windows) ? in_windows : std::string(usual);
}

compute::Attention read_sizes(const Loader& loader, int layer, const AttentionStyle& style) {
  const Keys& keys = loader.keys();
  const int heads = keys.size_in_layer("attention.head_count", layer, kMaxHeads);
  constexpr std::string_view kKvHeads = "attention.head_count_kv";
  const int kv_heads = keys.has(kKvHeads) ? keys.size_in_layer(kKvHeads, layer, kMaxHeads) : heads;
  keys.require_multiple("attention.head_count", heads, kv_heads);
  const int size = keys.size(key_for(keys, style, "attention.key_length"), kMaxHeadSize, loader.width() / heads);
  if (size < 1 || size > kMaxHeadSize) keys.refuse("attention.head_count", fmt::format("heads of {} values", size));
  if (const std::string key = key_for(keys, style, "attention.value_length"); keys.get(key, size) != size)
    keys.refuse(key, "keys and values of different sizes");
  if (!style.window && keys.get("attention.sliding_window", 0) != 0)
    keys.refuse("attention.sliding_window", "a sliding window");
  if (style.block > 0 && keys.get("attention.causal", false))
    keys.refuse("attention.causal", "causal attention within a block");
  if (loader.kv_type() == compute::KvType::Q8 && size % quant::kGroupValues != 0)
    fail("--kv q8 needs heads of a multiple of {} values, and this model's have {}.", quant::kGroupValues, size);
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_size = size,
          .score_scale = style.score_scale.value_or(1 / std::sqrt(static_cast<float>(size))),
          .gated = style.gated,
          .epsilon = loader.epsilon(),
          .normalises_values = style.normalises_values,
          .adjacent_pairs = style.adjacent_pairs,
          .window = style.window.value_or(0),
          .block = style.block,
          .kv_type = loader.kv_type()};
}

void load_rope_and_norms(Loader& loader, int layer, const AttentionStyle& style, compute::Attention& attention) {
  const Keys& keys = loader.keys();
  if (style.rotates)
    attention.rotary_size = rotary_size_of(keys, attention.head_size, key_for(keys, style, "rope.dimension_count"));
  const std::string base_key = key_for(keys, style, style.rope.base_key);
  RopeStyle rope_style = style.rope;
  rope_style.base_key = base_key;
  const Rope rope = load_rope(loader, attention.rotary_size, rope_style);
  attention.frequencies = loader.upload(rope.frequencies);
  const auto norm = [&](std::string_view name) {
    return load_head_norm(loader, in_layer(layer, name), attention.head_size, rope);
  };
  if (style.head_norms) {
    attention.query_norm = norm("attn_q_norm.weight");
    attention.key_norm = style.kv_source != nullptr ? style.kv_source->key_norm : norm("attn_k_norm.weight");
  } else if (attention.rotary_size == attention.head_size) {
    attention.score_scale *= rope.gain * rope.gain;
  } else if (rope.gain != 1) {
    keys.refuse("rope.dimension_count", "YaRN on a part of each head");
  }
}

}  // namespace

int window_of(const Keys& keys, int layer, int usual_period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const bool has_window = keys.is_list(kPattern) ? keys.flag_of_layer(kPattern, layer)
                                                 : (layer + 1) % keys.size(kPattern, kMaxWidth, usual_period) != 0;
  return has_window ? keys.size("attention.sliding_window", kMaxWindow) : 0;
}

AttentionHeads::AttentionHeads(Loader& loader, int layer, const AttentionStyle& style)
    : attention_(read_sizes(loader, layer, style)) {
  load_rope_and_norms(loader, layer, style, attention_);
  if (style.kv_source != nullptr && style.kv_source->kv_heads != attention_.kv_heads)
    loader.keys().refuse("attention.head_count_kv", "layers of different sizes on the same keys");
  if (attention_.window > 0) {
    attention_.offset = loader.add_to_recurrent_state(attention_.ring_pages() * attention_.page_bytes());
  } else {
    attention_.offset =
        style.kv_source != nullptr ? style.kv_source->offset : loader.add_to_page(attention_.page_bytes());
  }
}

/// It takes all rows of a sequence at once, or as many at a time as a window's ring has room for.
void AttentionHeads::attend(const Pass& pass, const compute::AttentionInput& in, compute::Operand out) const {
  const auto attend_rows = [&](int first, const compute::Batch& rows) {
    pass.device.attend(rows, attention_, in.slice(first, rows.count), out.slice(first, rows.count));
  };
  if (attention_.window == 0) return pass.for_each_sequence(attend_rows);
  const size_t ring_bytes = attention_.ring_pages() * attention_.page_bytes();
  pass.advance_state(attention_.offset, ring_bytes, [&](int first, const compute::Batch& rows) {
    const int at_once = attention_.window_rows();
    for (int done = 0; done < rows.count; done += at_once)
      attend_rows(first + done, rows.slice(done, std::min(at_once, rows.count - done)));
  });
}

}  // namespace moraine::models
