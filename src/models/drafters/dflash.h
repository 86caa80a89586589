#pragma once

#include <memory>
#include <vector>

#include "models/drafters/draft_head.h"

namespace moraine::models {

// Every drafter of the architecture `dflash` has these.
std::vector<int> read_taps(const Loader& loader);
int read_mask(const Loader& loader);

/// Muse Glimmer's drafter, which fills in a block of masked tokens in one pass.
std::unique_ptr<DraftHead> load_dflash(Loader& loader, const gguf::Reader& file, const compute::Matrix& embedding);

}  // namespace moraine::models
