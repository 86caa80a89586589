#pragma once

#include "models/tower.h"

namespace moraine::models::qwen {

/// The tower of Qwen3.5 and its successors, for a model of this architecture.
KnownTower tower_for(std::string_view architecture);

}  // namespace moraine::models::qwen
