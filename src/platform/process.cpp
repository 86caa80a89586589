#include "platform/process.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace moraine::platform {
namespace {

std::optional<std::filesystem::path> xdg_folder(const char* variable, const char* name_at_home) {
  // The XDG specification says to ignore a relative path.
  if (std::filesystem::path folder = environment_variable(variable); folder.is_absolute()) return folder;
  const std::optional<std::filesystem::path> home = home_folder();
  return home ? std::optional(*home / name_at_home) : std::nullopt;
}

}  // namespace

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::optional<std::filesystem::path> home_folder() {
  const std::filesystem::path home = environment_variable("HOME");
  return home.is_absolute() ? std::optional(home) : std::nullopt;
}

std::optional<std::filesystem::path> config_folder() { return xdg_folder("XDG_CONFIG_HOME", ".config"); }

std::optional<std::filesystem::path> cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

std::optional<int> error_terminal_width() {
  constexpr int kUsualWidth = 80;
  if (isatty(STDERR_FILENO) == 0 || environment_variable("TERM") == "dumb") return std::nullopt;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualWidth;
}

}  // namespace moraine::platform
