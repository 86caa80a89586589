#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "quant/type.h"

namespace moraine::hub {

struct Conversion {
  std::filesystem::path folder;  ///< With `config.json`, safetensors files and the tokenizer's files.
  std::filesystem::path output;
  quant::Type type = quant::Type::Q8_0;
  std::string name;
};

/// Ignores letter case. Throws `UsageError` for a type that `convert` cannot write.
quant::Type conversion_type(std::string_view name);

/// Lists the weights of a checkpoint that were rotated before they were quantised.
inline constexpr const char* kRotationManifest = "hadamard_packing.json";

/// Throws `Error` if `folder` has that file.
void check_not_rotated(const std::filesystem::path& folder);

/// Writes a GGUF file by llama.cpp's conventions. If the checkpoint has a tokenizer and a vision tower that we run, the
/// tower goes to `mmproj-NAME.gguf` beside the output `NAME.gguf`.
void convert(const Conversion& conversion, const Progress& progress);

}  // namespace moraine::hub
