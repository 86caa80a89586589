#pragma once

#include <cstdint>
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

/// A model that was pulled, or begun to be.
struct Pulled {
  std::string first_file;
  bool is_whole = false;
  uint64_t bytes = 0;  ///< Of its shards if it is whole, and otherwise of all that only cut downloads take up.
};

std::vector<Pulled> pulls_in(const std::filesystem::path& folder);

/// Whether the repository has been searched for the tower of the model in `first_file`, and what was found is here.
bool is_mmproj_settled(const std::filesystem::path& folder, const std::string& first_file);

// For the rest, the caller holds the folder's lock.

/// Notes which files a pull is about to make, and which of them someone else has put there already.
void record_begun(const std::filesystem::path& folder, std::span<const std::string> files, bool is_converted);
/// Notes which tower belongs to a model, before it is made. `mmproj` is empty if the repository has none.
void record_mmproj(const std::filesystem::path& folder, const std::string& first_file, const std::string& mmproj);
void record_pulled(const std::filesystem::path& folder, const std::string& quant, std::span<const std::string> files);

/// Deletes the files that were made for one model and no other, and forgets it.
void remove_pull(const std::filesystem::path& folder, const std::string& first_file);

}  // namespace moraine::hub
