#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace moraine::ranks {

/// Carries bytes between rank 0 and the other ranks, in order. Any thread may call it, but only one at a time for each
/// rank. No call fails: once a rank is lost, the process names it and ends, and mpirun ends the others.
class Transport {
 public:
  /// Waits for the other ranks to end theirs.
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::string host(int rank) const = 0;

  /// Each `send` is matched by a `receive` of the same size.
  virtual void send(int rank, std::span<const std::byte> bytes) = 0;
  virtual void receive(int rank, std::span<std::byte> bytes) = 0;
};

/// The MPI module's one export. The caller owns the result.
using OpenTransport = Transport*();
inline constexpr const char* kOpenTransport = "moraine_open_transport_1";

}  // namespace moraine::ranks
