#include <cstdio>
#include <thread>

#include "base/printable.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/monitor_text.h"
#include "cli/server_argument.h"
#include "platform/http.h"
#include "platform/service.h"
#include "platform/terminal.h"

namespace moraine::cli {
namespace {

constexpr double kRefreshSeconds = 1;
/// As many as leave the rest in sight on 24 lines.
constexpr size_t kRequestsOnScreen = 7;

struct MonitorArguments {
  ServerArgument server;
  bool once = false;
  bool json = false;
};

std::string fetch_document(const MonitorArguments& options) {
  try {
    return options.server.get("/monitor/map?model=" + platform::escape_path(options.server.model()));
  } catch (const platform::NetworkError& error) {
    fail("Cannot reach {} ({}). Start \"moraine serve\", or name another server with --url.", options.server.url(),
         error.what());
  }
}

/// The terminal's second screen, on which long lines are cut and not wrapped.
class Screen {
 public:
  Screen() { std::fputs("\x1b[?1049h\x1b[?7l", stdout); }
  Screen(const Screen&) = delete;
  ~Screen() { std::fputs("\x1b[?7h\x1b[?1049l", stdout); }

  /// Overwrites what is there, since clearing it first would flicker.
  void show(std::string_view text) const {
    std::string bytes = "\x1b[H";
    for (const char c : text) bytes += c == '\n' ? "\x1b[K\n" : std::string(1, c);
    fmt::print("{}\x1b[J", bytes);
    std::fflush(stdout);
  }
};

void watch(const MonitorArguments& options) {
  std::string text = monitor_text(fetch_document(options), kRequestsOnScreen);
  const platform::StopTrap stop;
  const Screen screen;
  for (;;) {
    screen.show(text + "\nCtrl-C stops this.");
    for (const Stopwatch shown; shown.seconds() < kRefreshSeconds;) {
      if (stop.is_raised()) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    try {
      text = monitor_text(fetch_document(options), kRequestsOnScreen);
    } catch (const Error& error) {
      text = printable(error.what()) + "\nTrying again.\n";
    }
  }
}

void monitor(const MonitorArguments& options) {
  if (options.json) return fmt::print("{}\n", printable(fetch_document(options)));
  if (options.once || !platform::output_is_terminal()) return fmt::print("{}", monitor_text(fetch_document(options)));
  watch(options);
}

}  // namespace

Command monitor_command() {
  Command command{"monitor", "Show a running server's speeds, requests and memory",
                  "moraine monitor\n"
                  "moraine monitor --url http://127.0.0.1:8080 --once"};
  auto& options = command.keep<MonitorArguments>();
  command.flag("--once", options.once, "Print once, as when the output is not a terminal");
  command.flag("--json", options.json, "Print the server's document once, with the map of experts");
  options.server.add_to(command);
  command.action = [&options] { monitor(options); };
  return command;
}

}  // namespace moraine::cli
