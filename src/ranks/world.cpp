#include "ranks/world.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/printable.h"
#include "platform/digest.h"
#include "platform/file.h"
#include "platform/library.h"
#include "platform/process.h"
#include "ranks/commands.h"

namespace moraine::ranks {
namespace {

std::unique_ptr<Transport> open_transport() {
  const std::filesystem::path module =
      platform::program_path().parent_path() / fmt::format("mpi-transport{}", platform::kLibraryExtension);
  if (!std::filesystem::exists(module)) {
    fail("This build cannot run under mpirun, as it has no {}. Use a Linux package, or build with Open MPI installed.",
         module.filename().string());
  }
  return std::unique_ptr<Transport>(
      reinterpret_cast<OpenTransport*>(platform::load_function(module, kOpenTransport))());
}

/// Two builds from changed sources have the same version, so this adds a hash of the program.
std::string identify(std::string_view build) {
  const std::string program = platform::read_file(platform::program_path(), size_t{1} << 32);
  const auto digest = platform::sha256(std::as_bytes(std::span(program)));
  return fmt::format("{}, SHA-256 {:02x}", build, fmt::join(std::span(digest).first(6), ""));
}

}  // namespace

bool is_one_of_several() {
  const std::string size = platform::environment_variable("OMPI_COMM_WORLD_SIZE");
  return !size.empty() && size != "1";
}

// The first two messages must keep their form in every version.
World::World(std::string_view build) {
  const std::string own = identify(build);
  transport_ = open_transport();
  if (rank() > 0) {
    Peer& leader = peers_.emplace_back(*transport_, 0);
    leader.post(Message::of(own));
    agrees_ = leader.receive().take<bool>();
    return;
  }
  std::string refusal;
  for (int worker = 1; worker < transport_->size(); ++worker) {
    Peer& peer = peers_.emplace_back(*transport_, worker);
    if (const auto other = peer.receive().take<std::string>(); other != own)
      refusal += fmt::format("{} runs {}. ", peer.name(), printable(other));
  }
  agrees_ = refusal.empty();
  for (Peer& peer : peers_) peer.post(Message::of(agrees_));
  if (!agrees_) fail("{}{} runs {}. Install the same build on every PC.", refusal, name_of(0, host()), own);
}

World::~World() {
  if (rank() > 0) return;
  // A rank that quits sends no more heartbeats, so none may before all have finished loading or unloading.
  for (const Command command : {Command::kUnload, Command::kQuit}) {
    for (Peer& peer : peers_) peer.call(Message::of(command));
  }
}

}  // namespace moraine::ranks
