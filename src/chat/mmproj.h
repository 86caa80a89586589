#pragma once

#include <string_view>

#include "engine/prompt_image.h"

namespace moraine::chat {

/// Whether Moraine runs a tower for models of this GGUF architecture.
bool may_have_tower(std::string_view architecture);

/// `choice` is `off`, a file, or `auto` for the first that fits of those that lie with the model. Throws `Error` if a
/// file that it names does not fit.
engine::Mmproj find_mmproj(const gguf::Reader& model, std::string_view choice);

}  // namespace moraine::chat
