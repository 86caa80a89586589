#pragma once

#include "standin/tower.h"

namespace moraine::standin::qwen {

/// That of Qwen3.5 and its successors.
TowerShape tower();

}  // namespace moraine::standin::qwen
