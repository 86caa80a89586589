#include "cli/server_argument.h"

#include <algorithm>

#include "base/printable.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cli/settings.h"
#include "cli/values.h"
#include "platform/http.h"
#include "server/dialects/field.h"
#include "server/server.h"

namespace moraine::cli {
namespace {

constexpr int kReplySeconds = 10;
constexpr size_t kLargestAnswer = 16 * kMiB;

bool is_one_word(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

void ServerArgument::add_to(Command& command) {
  const server::Settings defaults;
  host_ = defaults.host;
  port_ = defaults.port;
  command.takes_settings = true;
  command.option("MODEL", model_, "One of the server's models; its section of the settings applies");
  command.option("--host", host_, "The server's address").value_name("ADDRESS");
  const auto parse_port = [this](const std::string& text) { port_ = parse_count(text, 1, kMaxPort); };
  command.custom("--port", parse_port, "The server's port").value_name("N").shown_default(show_value(port_));
  command.option("--url", url_, "Instead of those two, as for a server behind a proxy").value_name("URL");
  command.option("--api-key", key_, "The server's key").value_name("KEY").environment("MORAINE_API_KEY").secret();
}

std::string ServerArgument::url() const {
  std::string url = url_.empty() ? server::local_url(host_, port_) : url_;
  if (!is_one_word(url) || !(url.starts_with("http://") || url.starts_with("https://"))) {
    fail<UsageError>("\"{}\" is not a URL that begins with http:// or https://.", url);
  }
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/v1")) url.resize(url.size() - 3);
  return url;
}

const std::optional<std::string>& ServerArgument::key() const {
  if (key_ && !is_one_word(*key_)) fail<UsageError>("The API key must be ASCII characters, without spaces.");
  return key_;
}

std::string ServerArgument::ask(const std::string& path, const std::string& json) const {
  const Stopwatch waited;
  const auto on_waiting = [&] {
    if (json.empty() && waited.seconds() > kReplySeconds)
      fail<platform::NetworkError>("No answer in {} seconds", kReplySeconds);
  };
  std::string body;
  const auto append = [&](const platform::HttpResponse& /*response*/, std::string_view piece) {
    if (body.append(piece).size() > kLargestAnswer) fail("{} is not Moraine: its answer is too long.", url());
  };
  // A proxy for downloads must not see the key, and could not reach this machine's loopback address.
  const platform::HttpRequest request{
      .url = url() + path, .token = key().value_or(""), .json = json, .ignores_proxy = true, .on_waiting = on_waiting};
  const platform::HttpResponse response = platform::fetch(request, append);
  const int status = response.status;
  if (status == 401) fail("The server at {} wants its key. Give it with --api-key or MORAINE_API_KEY.", url());
  if (const auto complaint = server::Document::try_parse(response.complaint)) {
    if (const server::Field error = complaint->root()["error"];
        error.is_object() && error["param"].as_text() == "model")
      fail("The server at {} says: {}", url(), printable(error["message"].as_text()));
  }
  if (status != 200 && !json.empty()) fail("The server at {} refuses: {}", url(), printable(response.complaint));
  if (status == 503) fail("The server at {} is not ready. Try again once it has loaded its model.", url());
  if (status != 200) fail("{} answers with HTTP {}. Is Moraine at that address?", request.url, status);
  return body;
}

}  // namespace moraine::cli
