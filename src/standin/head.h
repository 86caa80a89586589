#pragma once

#include <filesystem>

namespace moraine::standin {

/// Writes a draft head for a Qwen stand-in, as `mtp-NAME.gguf` beside it, and returns its path. It has the sizes and
/// types of the model's last attention layer. Along the model's chain it guesses right after so large a share of the
/// tokens, which are scattered at random.
std::filesystem::path write_head(const std::filesystem::path& model, double acceptance);

}  // namespace moraine::standin
