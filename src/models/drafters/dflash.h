#pragma once

#include <memory>

#include "models/drafters/draft_head.h"

namespace moraine::models {

/// Muse Glimmer's drafter, which fills in a block of masked tokens in one pass.
std::unique_ptr<DraftHead> load_dflash(Loader& loader, const gguf::Reader& file, const compute::Matrix& embedding);

}  // namespace moraine::models
