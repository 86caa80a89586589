#include "engine/drafting/settings.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"

namespace moraine::engine::drafting {
namespace {

constexpr std::array<std::string_view, 4> kModeNames = {"auto", "off", "lookup", "mtp"};

}  // namespace

void Settings::choose(const std::string& text) {
  const auto named = std::ranges::find(kModeNames, text);
  const bool is_file = named == kModeNames.end();
  if (is_file && !lower_case(text).ends_with(".gguf")) {
    fail<UsageError>("\"{}\" is not auto, off, lookup, mtp or a .gguf file.", text);
  }
  mode = is_file ? Mode::kAuto : static_cast<Mode>(named - kModeNames.begin());
  file = is_file ? text : "";
}

std::string Settings::name() const {
  return file.empty() ? std::string(kModeNames[static_cast<int>(mode)]) : file.filename().string();
}

}  // namespace moraine::engine::drafting
