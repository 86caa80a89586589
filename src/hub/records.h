#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// The file `pulled.json` in a repository's local folder, which lets a model be found again without the network.
namespace moraine::hub {

/// The first file that was pulled for `quant`, if all its files are still there in full.
std::optional<std::filesystem::path> find_pulled(const std::filesystem::path& folder, const std::string& quant);

/// The files of all the models that are there in full.
std::vector<std::string> pulled_files(const std::filesystem::path& folder);

/// The caller holds the folder's lock.
void record_pulled(const std::filesystem::path& folder, const std::string& quant, std::span<const std::string> files);

}  // namespace moraine::hub
