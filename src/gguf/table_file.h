#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>

#include "gguf/names.h"

/// A table of n-grams is the same for all quantisations of a model. So some publishers store it once, under a name of
/// its own, although it is the last shard of each. Only its header tells.
namespace moraine::gguf {

inline constexpr std::string_view kTableTensor = "per_layer_token_embd.weight";
/// More than the header of such a file has.
inline constexpr size_t kTableHeaderBytes = 4096;

/// Which shard a file is, if it holds a table and nothing else. `start` is its first bytes. The stem stays empty.
std::optional<ShardName> table_shard_in(std::string_view start);
/// Empty too for a file that cannot be read.
std::optional<ShardName> table_shard_at(const std::filesystem::path& path);

/// Whether the name can be that of such a file.
bool may_name_table(std::string_view file_name);

}  // namespace moraine::gguf
