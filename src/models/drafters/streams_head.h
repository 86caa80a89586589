#pragma once

#include <memory>

#include "models/drafters/draft_head.h"

namespace moraine::models {

/// Flash-Next's MTP head.
std::unique_ptr<DraftHead> load_streams_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding);

}  // namespace moraine::models
