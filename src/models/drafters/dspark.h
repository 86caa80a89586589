#pragma once

#include <memory>

#include "models/drafters/draft_head.h"

namespace moraine::models {

/// DeepSeek-V4.1's drafter, which drafts a block of tokens in one pass and then ties each to the one before.
std::unique_ptr<DraftHead> load_dspark(Loader& loader, const gguf::Reader& file, const compute::Matrix& embedding);

}  // namespace moraine::models
