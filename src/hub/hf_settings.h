#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hub/hub.h"

/// What the user has set up for Hugging Face's own tools, read as huggingface_hub reads it.
namespace moraine::hub {

/// Where those tools keep their downloads.
std::optional<std::filesystem::path> hf_cache_folder(const Options& options);

/// The token of `hf auth login`. Empty if there is none, or if HF_HUB_DISABLE_IMPLICIT_TOKEN withholds it.
std::string stored_token(const Options& options);

/// The name of the variable that forbids all requests to the hub. Null if none does.
const char* offline_variable();

}  // namespace moraine::hub
