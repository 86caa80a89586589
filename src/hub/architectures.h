#pragma once

#include <optional>

#include "hub/checkpoint.h"
#include "hub/config.h"
#include "hub/mapping.h"

namespace moraine::hub {

/// Throws `Error`, with the list of those that can be converted, for any other architecture.
void check_architecture(const Config& config);

/// The model's tensors and its architecture's keys, as llama.cpp expects them. One that `embeds` has no head.
Mapping map_model(const Config& config, const Checkpoint& checkpoint, bool embeds);
/// Likewise its vision tower, if it has one of a type that can be converted.
std::optional<Mapping> map_tower(const Config& config, const Checkpoint& checkpoint);

}  // namespace moraine::hub
