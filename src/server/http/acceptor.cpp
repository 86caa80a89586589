#include "server/http/acceptor.h"

#include <system_error>

#include "base/log.h"
#include "base/printable.h"

namespace moraine::server::http {

using namespace std::chrono_literals;

Acceptor::~Acceptor() {
  for (const Client& client : clients_) client.socket.stop_reading();
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (!clients_.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(5ms);
    forget_finished();
  }
  for (const Client& client : clients_) client.socket.stop_writing();
}

void Acceptor::accept(platform::Deadline deadline) {
  std::optional<platform::Socket> socket = listener_.accept(deadline);
  forget_finished();
  if (!socket) return;
  if (clients_.size() >= limits_.connections) return turn_away(*socket);
  Client& client = clients_.emplace_back(std::move(*socket));
  try {
    client.thread = std::jthread([this, &client] { serve(client); });
  } catch (const std::system_error&) {
    turn_away(client.socket);
    clients_.pop_back();
  }
}

void Acceptor::serve(Client& client) {
  try {
    Connection(client.socket, limits_, memory_, handler_).serve();
  } catch (const std::exception& error) {
    log::warning("A connection was dropped: {}", printable(error.what()));
  }
  client.socket.stop_writing();
  client.is_done = true;
}

void Acceptor::turn_away(const platform::Socket& socket) {
  const Limits without_waiting{.patience = 0ms};
  Exchange(socket, without_waiting).respond(handler_.refusal("", 503, "The server has too many connections."));
}

void Acceptor::forget_finished() {
  clients_.remove_if([](const Client& client) { return client.is_done.load(); });
}

}  // namespace moraine::server::http
