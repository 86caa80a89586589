#include "placement/remote_stage.h"

namespace moraine::placement {

using ranks::Command;

void RemoteStage::note_loaded(ranks::Message& reply) {
  assignment_ = reply.take<std::string>();
  room_for_state_ = reply.take<uint64_t>();
}

compute::Buffer RemoteStage::allocate_state(size_t bytes, bool is_page) {
  return own(peer_.call(command(Command::kAllocate, bytes, is_page)));
}

void RemoteStage::upload(void* to, const void* from, size_t bytes) {
  if (bytes > 0) peer_.post(command(Command::kUpload, to, bytes), {static_cast<const std::byte*>(from), bytes});
}

void RemoteStage::download(void* to, const void* from, size_t bytes) {
  peer_.call(command(Command::kDownload, from, bytes), {}, {static_cast<std::byte*>(to), bytes});
}

void RemoteStage::zero(void* memory, size_t bytes) { peer_.post(command(Command::kZero, memory, bytes)); }

compute::Buffer RemoteStage::keep(const std::byte* state, size_t bytes) {
  return own(peer_.call(command(Command::kKeep, state, bytes)));
}

void RemoteStage::restore(std::byte* state, const std::byte* copy, size_t bytes) {
  peer_.post(command(Command::kRestore, state, bytes, copy));
}

compute::Buffer RemoteStage::own(ranks::Message reply) {
  return {reply.take<std::byte*>(),
          [&peer = peer_](std::byte* address) { peer.post(ranks::Message::of(Command::kFree, address)); }};
}

}  // namespace moraine::placement
