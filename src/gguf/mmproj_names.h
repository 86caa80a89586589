#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The conventions for naming the files of vision towers: `mmproj-F16.gguf`, `mmproj-MODEL-BF16.gguf` or
/// `MODEL.mmproj-Q8_0.gguf`.
namespace moraine::gguf {

bool is_mmproj_file(std::string_view file_name);

/// Those of `files` that may hold the tower of `model`, the best first. Towers of related models have the same shapes,
/// so one that is named for another model is left out, unless `files` has no other model. Folders in the names count
/// for nothing.
std::vector<std::string> mmprojs_for(std::string_view model, std::span<const std::string> files);

}  // namespace moraine::gguf
