#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "platform/socket.h"
#include "server/http/connection.h"

namespace moraine::server::http {

/// Gives each connection a thread, so that a handler may wait.
class Acceptor {
 public:
  Acceptor(const platform::Listener& listener, const Limits& limits, Handler& handler)
      : listener_(listener), limits_(limits), memory_(limits.memory_bytes), handler_(handler) {}
  Acceptor(const Acceptor&) = delete;
  /// Ends every connection and waits for its handler, which has a moment to send its last words.
  ~Acceptor();

  /// Takes one connection, if one comes in time.
  void accept(platform::Deadline deadline);

 private:
  struct Client {
    explicit Client(platform::Socket accepted) : socket(std::move(accepted)) {}

    platform::Socket socket;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  void serve(Client& client);
  void turn_away(const platform::Socket& socket);
  void forget_finished();

  const platform::Listener& listener_;
  Limits limits_;
  RequestMemory memory_;
  Handler& handler_;
  std::list<Client> clients_;
};

}  // namespace moraine::server::http
