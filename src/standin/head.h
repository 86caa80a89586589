#pragma once

#include <filesystem>

namespace moraine::standin {

/// Writes a draft head of the published kind and size beside a stand-in, and returns its path. Along the model's chain
/// it guesses right after so large a share of the tokens, which are scattered at random.
std::filesystem::path write_head(const std::filesystem::path& model, double acceptance);

}  // namespace moraine::standin
