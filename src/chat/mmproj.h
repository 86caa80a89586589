#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "engine/prompt_image.h"

namespace moraine::chat {

/// The file with a model's vision tower. Both members are empty if it has none.
struct Mmproj {
  std::filesystem::path path;
  std::shared_ptr<const engine::ImageTokens> tokens;
};

/// Whether Moraine runs a tower for models of this GGUF architecture.
bool may_have_tower(std::string_view architecture);

/// `choice` is `off`, a file, or `auto` for the first that fits of those that lie with the model. Throws `Error` if a
/// file that it names does not fit.
Mmproj find_mmproj(const gguf::Reader& model, std::string_view choice);

}  // namespace moraine::chat
