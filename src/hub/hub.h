#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/progress.h"

namespace moraine::hub {

struct Options {
  std::filesystem::path models_dir;  ///< Empty for `moraine/models` in the user's cache folder.
  std::filesystem::path hf_home;     ///< Empty for `huggingface` there.
  std::filesystem::path hf_cache;    ///< What Hugging Face's tools have downloaded. Empty for `hub` in `hf_home`.
  bool wants_drafter = true;
  /// Whether a model of this architecture has any use for its repository's drafter.
  std::function<bool(const std::string& architecture)> can_use_drafter = [](const std::string&) { return true; };
  /// Whether a model of this architecture is pulled with its vision tower.
  std::function<bool(const std::string& architecture)> wants_mmproj = [](const std::string&) { return false; };
  std::string endpoint = "https://huggingface.co";
  std::string token;                ///< Empty for that of `hf auth login`.
  std::filesystem::path ca_bundle;  ///< Empty for the system's certificates.
  /// Is called as a long step begins ("Downloading", a file's name), and returns whom to tell of its bytes.
  std::function<Progress(const std::string& step, const std::string& subject)> begin_step =
      [](const std::string&, const std::string&) -> Progress { return [](uint64_t, uint64_t) {}; };
  /// Ends a pull within a second, with `platform::Cancelled`. The next one resumes it.
  std::stop_token stop{};
};

/// A GGUF file of `model`, which is a file, a folder, a short name, a Hugging Face `owner/repo[:quant]` or the name of
/// a local model. Empty if it has yet to be pulled. Never uses the network.
std::optional<std::filesystem::path> locate(const std::string& model, const Options& options);

/// The same, but what is missing is downloaded, and converted if its repository has no GGUF files.
std::filesystem::path resolve(const std::string& model, const Options& options);

/// Gets Moraine's own copy of just the file that a short name or `owner/repo[:quant]` means on the hub, whatever else
/// is here. It takes no path, and throws `Error` for other text. A model that was pulled without its tower gets it
/// now, if the hub can be reached.
std::filesystem::path pull(const std::string& model, const Options& options);

using PreviewReader = std::function<void(const std::filesystem::path& file, bool has_weights)>;

/// Calls `read` with a GGUF file of `model`, and downloads no weights. If it has yet to be pulled, that is a temporary
/// file with the real header and size.
void preview(const std::string& model, const Options& options, const PreviewReader& read);

}  // namespace moraine::hub
