#pragma once

// The parts of Qwen's conversion that families built on its hybrid decoder use too.

#include "hub/converter.h"

namespace moraine::hub::qwen {

/// Every so many layers one has attention, and the others a delta net.
uint32_t attention_interval(const Config& config);
void qwen35_keys(const Config& config, Mapping& mapping);

/// With norms on Q and K. `gated` doubles the rows of Q.
void map_attention(LayerMapping& layer, bool gated);
/// Qwen3.5's delta net, whose value heads llama.cpp expects to go round the key heads.
void map_tiled_delta_net(LayerMapping& layer);
void map_qwen_tower(const Config& config, Mapping& mapping);
void map_shared_expert(LayerMapping& layer);

}  // namespace moraine::hub::qwen
