#include "ranks/peer.h"

#include <new>
#include <utility>

#include "compute/device_full.h"

namespace moraine::ranks {
namespace {

/// A reply's last byte.
enum class Status : uint8_t { kDone, kFailed, kDeviceFull };

Message with_status(Message message, Status status) {
  message.bytes().push_back(static_cast<std::byte>(status));
  return message;
}

}  // namespace

std::string name_of(int rank, const std::string& host) { return fmt::format("Rank {} ({})", rank, host); }

void Peer::post(const Message& command, Payload payload) {
  const std::scoped_lock lock(mutex_);
  send(command, payload);
}

Message Peer::call(const Message& command, Payload payload, std::span<std::byte> result) {
  const std::scoped_lock lock(mutex_);
  send(command, payload);
  return await_reply(result);
}

void Peer::start_call(const Message& command) {
  const std::scoped_lock lock(mutex_);
  send(command, {});
  is_reply_due_ = true;
}

Message Peer::finish_call() {
  const std::scoped_lock lock(mutex_);
  is_reply_due_ = false;
  return await_reply({});
}

Message Peer::receive() {
  uint64_t size = 0;
  transport_.receive(rank_, std::as_writable_bytes(std::span(&size, 1)));
  Message message;
  message.bytes().resize(size);
  transport_.receive(rank_, message.bytes());
  return message;
}

void Peer::reply(const Message& message, Payload payload) { send(with_status(message, Status::kDone), payload); }

void Peer::reply_with_error(const std::exception& error) {
  const bool is_full = dynamic_cast<const compute::DeviceFull*>(&error) != nullptr;
  const std::string text = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "Out of memory." : error.what();
  send(with_status(Message::of(text), is_full ? Status::kDeviceFull : Status::kFailed), {});
}

void Peer::send(const Message& message, Payload payload) {
  if (std::exchange(is_reply_due_, false)) receive();
  const uint64_t size = message.bytes().size();
  transport_.send(rank_, std::as_bytes(std::span(&size, 1)));
  transport_.send(rank_, message.bytes());
  transport_.send(rank_, payload);
}

Message Peer::await_reply(std::span<std::byte> result) {
  Message message = receive();
  const auto status = static_cast<Status>(message.bytes().back());
  if (status == Status::kDeviceFull) fail<compute::DeviceFull>("{}: {}", name(), message.take<std::string>());
  if (status == Status::kFailed) fail("{}: {}", name(), message.take<std::string>());
  receive_payload(result);
  return message;
}

}  // namespace moraine::ranks
