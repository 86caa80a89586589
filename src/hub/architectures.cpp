#include "hub/architectures.h"

#include "base/error.h"
#include "gguf/pooling.h"
#include "hub/converter.h"

namespace moraine::hub {
namespace {

void map_rope(const Config& config, Mapping& mapping, const Converter& converter) {
  const double base = config.number("rope.rope_theta", 10000);
  mapping.set("rope.freq_base", static_cast<float>(base));
  const std::string type = config.text("rope.rope_type", "default");
  if (converter.own_rope != nullptr && converter.own_rope(config, mapping, base)) return;
  if (type == "linear" || type == "yarn") {
    mapping.set("rope.scaling.type", type);
    mapping.set("rope.scaling.factor", static_cast<float>(config.number("rope.factor")));
  } else {
    config.refuse_if(type != "default", "rope_type " + type);
  }
  if (type != "yarn") return;
  const bool is_usual = config.number("rope.beta_fast", 32) == 32 && config.number("rope.beta_slow", 1) == 1 &&
                        config.flag("rope.truncate", true) && !config.has("rope.attention_factor") &&
                        !config.has("rope.mscale");
  config.refuse_if(!is_usual, "YaRN settings other than a factor and the original context");
  mapping.set("rope.scaling.original_context_length",
              config.size("rope.original_max_position_embeddings", config.size("max_position_embeddings")));
}

void map_shared(const Config& config, Mapping& mapping, const Converter& converter, bool embeds) {
  config.refuse_if(config.text("hidden_act", "silu") != "silu", "a hidden_act other than silu");
  config.refuse_if(config.flag("use_sliding_window", false), "use_sliding_window");
  const Sizes sizes(config);
  const uint32_t vocabulary = config.size("vocab_size");
  mapping.set("vocab_size", vocabulary);
  mapping.set("block_count", config.size("num_hidden_layers"));
  mapping.set("context_length", config.size("max_position_embeddings"));
  mapping.set("embedding_length", static_cast<uint32_t>(sizes.width));
  if (config.has("intermediate_size") || !config.has("moe_intermediate_size"))
    mapping.set("feed_forward_length", config.size("intermediate_size"));
  mapping.set("attention.head_count", static_cast<uint32_t>(sizes.heads));
  mapping.set("attention.head_count_kv", static_cast<uint32_t>(sizes.kv_heads));
  mapping.set("attention.key_length", static_cast<uint32_t>(sizes.head));
  mapping.set("attention.value_length", static_cast<uint32_t>(sizes.head));
  mapping.set("attention.layer_norm_rms_epsilon", static_cast<float>(config.number("rms_norm_eps", 1e-6)));
  map_rope(config, mapping, converter);

  mapping.copy("token_embd.weight", "model.embed_tokens.weight", {sizes.width, vocabulary});
  if (embeds) mapping.set("pooling_type", gguf::kLastTokenPooling);
  if (mapping.has("lm_head.weight") || (!embeds && !config.flag("tie_word_embeddings", true))) {
    mapping.copy("output.weight", "lm_head.weight", {sizes.width, vocabulary});
  }
}

Converter converter_for(const Config& config) {
  const std::string type = config.text("model_type");
  std::string supported;
  for (const Converter& converter : all_converters()) {
    if (type == converter.model_type || type == std::string(converter.model_type) + "_text") return converter;
    supported.append(supported.empty() ? "" : ", ").append(converter.model_type);
  }
  fail("Models of the type \"{:.80}\" cannot be converted. The supported types are {}.", type, supported);
}

}  // namespace

void map_full_rope(const Config& config, Mapping& mapping) {
  mapping.set("rope.dimension_count", static_cast<uint32_t>(Sizes(config).head));
}

void map_partial_rope(const Config& config, Mapping& mapping, double usual_share) {
  const double rotated = config.number("rope.partial_rotary_factor", usual_share);
  config.refuse_if(rotated <= 0 || rotated > 1, "this partial_rotary_factor");
  mapping.set("rope.dimension_count", static_cast<uint32_t>(static_cast<double>(Sizes(config).head) * rotated));
}

void map_expert_counts(const Config& config, Mapping& mapping) {
  mapping.set("expert_count", config.size("num_experts"));
  mapping.set("expert_used_count", config.size("num_experts_per_tok"));
}

void map_output_norm(const Config& config, Mapping& mapping) {
  mapping.copy("output_norm.weight", "model.norm.weight", {Sizes(config).width});
}

void check_architecture(const Config& config) { converter_for(config); }

Mapping map_model(const Config& config, const Checkpoint& checkpoint, bool embeds) {
  const Converter converter = converter_for(config);
  Mapping mapping(checkpoint, std::string(converter.gguf_name));
  map_shared(config, mapping, converter, embeds);
  converter.output(config, mapping);
  if (converter.own_keys != nullptr) converter.own_keys(config, mapping);
  for (uint32_t index = 0; index < config.size("num_hidden_layers"); ++index) {
    LayerMapping layer(mapping, config, index, converter.norms);
    converter.layer(config, layer, index);
  }
  mapping.check_all_taken();
  return mapping;
}

std::optional<Mapping> map_tower(const Config& config, const Checkpoint& checkpoint) {
  const Converter converter = converter_for(config);
  if (converter.tower == nullptr || !config.has("vision.hidden_size")) return std::nullopt;
  Mapping mapping(checkpoint, "clip");
  converter.tower(config, mapping);
  mapping.check_tower_taken();
  return mapping;
}

}  // namespace moraine::hub
