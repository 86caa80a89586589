#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace moraine::engine::drafting {

enum class Mode {
  kAuto,  ///< The model's head, if it has one, and lookup.
  kOff,
  kLookup,  ///< No head is loaded.
  kHead,    ///< The head alone. A model without one is refused.
};

struct Settings {
  Mode mode = Mode::kAuto;
  std::filesystem::path file{};  ///< The head's, if it is not to be looked for.
  std::optional<int> depth{};    ///< The tokens that a round drafts. Unset leaves it to measurement.

  /// Takes `auto`, `off`, `lookup`, `mtp` or a GGUF file's path. Throws `UsageError` for anything else.
  void choose(const std::string& text);
  /// The reverse, with a file's name for its path.
  std::string name() const;
  bool wants_head() const { return mode == Mode::kAuto || mode == Mode::kHead; }
  bool wants_lookup() const { return mode == Mode::kAuto || mode == Mode::kLookup; }
};

}  // namespace moraine::engine::drafting
