#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

/// The conventions for naming a model's files. The letter case of the extension never matters.
namespace moraine::gguf {

/// The parts of `STEM-00002-of-00004.gguf`.
struct ShardName {
  std::string stem;
  int shard = 0;  ///< From 0.
  int count = 1;

  std::string file_name() const;
  bool has_place_of(const ShardName& other) const { return shard == other.shard && count == other.count; }
};

std::optional<ShardName> parse_shard_name(std::string_view file_name);

/// The name without its extension and shard number: the same for all files of a model.
std::string model_name(std::string_view file_name);

/// Whether the name is that of a draft head or a draft model, which serves another model.
bool is_drafter_file(std::string_view file_name);

/// Whether the name is that of a GGUF file other than a companion: a vision projector, a drafter or a hidden file.
bool is_model_file(std::string_view file_name);

/// A file of the one model in `folder`. Throws `Error` if it holds none or several.
std::filesystem::path find_model_in(const std::filesystem::path& folder);

/// Throws `Error` if the shard is missing from `folder`. A table of n-grams may have any name, and lie one folder up.
std::filesystem::path find_shard_in(const std::filesystem::path& folder, const ShardName& name);

}  // namespace moraine::gguf
