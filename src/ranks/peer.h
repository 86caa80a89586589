#pragma once

#include <exception>
#include <mutex>
#include <span>
#include <string>

#include "ranks/message.h"
#include "ranks/transport.h"

namespace moraine::ranks {

/// `Rank 1 (attic)`.
std::string name_of(int rank, const std::string& host);

/// The other end of the connection between rank 0 and a worker. Rank 0 sends commands, and the worker carries them out
/// in order. Large data follows a message as its payload, which is never copied.
class Peer {
 public:
  using Payload = std::span<const std::byte>;

  Peer(Transport& transport, int rank) : transport_(transport), rank_(rank) {}

  std::string host() const { return transport_.host(rank_); }
  std::string name() const { return name_of(rank_, host()); }

  // On rank 0. Any thread may call these.

  /// Sends a command that has no reply.
  void post(const Message& command, Payload payload = {});
  /// Waits for the reply, and puts its payload in `result`. Throws what the worker has thrown, with the worker's name.
  Message call(const Message& command, Payload payload = {}, std::span<std::byte> result = {});
  /// The two halves of a `call`. Another command between them discards the reply.
  void start_call(const Message& command);
  Message finish_call();

  // On a worker.

  Message receive();
  void receive_payload(std::span<std::byte> payload) { transport_.receive(rank_, payload); }
  void reply(const Message& message, Payload payload = {});
  void reply_with_error(const std::exception& error);

 private:
  void send(const Message& message, Payload payload);
  Message await_reply(std::span<std::byte> result);

  Transport& transport_;
  int rank_;
  std::mutex mutex_;
  bool is_reply_due_ = false;
};

}  // namespace moraine::ranks
