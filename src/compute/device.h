#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "compute/operations.h"
#include "compute/scratch.h"
#include "compute/tensors.h"

namespace moraine::compute {

// Few of this header's users call these operations, and those include mixers.h.
struct Attention;
struct DeltaNet;
struct DeltaNetInput;

/// Owned memory. It must not outlive the device that gave it.
using Buffer = std::shared_ptr<std::byte>;

/// A straight line of calls of a device's operations.
using Program = std::function<void()>;

enum class Lifetime {
  kModel,     ///< Weights and whatever else is set up once while a model loads.
  kSequence,  ///< KV pages, recurrent state and whatever else comes and goes.
};

/// A processor with its memory. It knows no model. One thread at a time may use it.
///
/// Copies and operations take effect in the order of their calls, possibly after the call has returned. A row's result
/// never depends on the other rows of its batch, nor on the number of threads.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Memory. None of these may be called by a step's program.

  /// Aligned to 256 bytes, with any contents. Throws `Error` when the device is full.
  virtual Buffer allocate(size_t bytes, Lifetime lifetime) = 0;
  /// Zeroed host memory that the device copies fastest.
  virtual Buffer allocate_host(size_t bytes) = 0;
  /// `from` may be reused as soon as the call returns.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// Waits for the bytes, and so for everything before them.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void zero(void* memory, size_t bytes) = 0;

  // Passes. Operations are called only by a program that one of these runs. What must outlive the program goes to
  // allocated memory, since scratch memory ends with it.

  /// Runs a step. A device may call `program` once or twice, record what it does, and replay that for every later
  /// step with the same `shape`: all that differs between such steps must lie in the device's memory.
  virtual void run_step(uint64_t shape, const Program& program) = 0;
  /// Runs a program that is not worth recording, such as a prompt chunk's. It may be rehearsed first.
  virtual void run_once(const Program& program) = 0;
  virtual Scratch& scratch() = 0;

  // Operations.

  /// out = weight * in / sqrt(mean(in^2) + epsilon), row by row.
  virtual void normalise(Rows in, const float* weight, float epsilon, Operand out) = 0;
  /// Multiplies every row of `in` by each matrix.
  virtual void project(Operand in, std::span<const Projection> projections) = 0;
  virtual void feed_forward(Operand in, const FeedForward& weights, Target target) = 0;

  /// Stores the rows' keys and values in their pages, then lets each row attend to its sequence up to itself.
  virtual void attend(const Batch& batch, const Attention& attention, Rows queries, Rows keys, Rows values,
                      Operand out) = 0;
  /// Leaves `in` unchanged, so that a step that kept no rows can be committed later: by a second call with the same
  /// `in`, places that keep some rows, and an `out` with null data.
  virtual void delta_net(const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) = 0;

  /// Chooses each row's experts from its scores, one for each expert.
  virtual void route(Rows scores, Picks picks) = 0;
  /// Computes every pick, given all the layer's experts one after another.
  virtual void apply_experts(const ExpertWork& work, const std::byte* experts, int expert_count) = 0;
  /// Computes the picks that `jobs` name. It reads nothing of `work.picks` but its two sizes.
  virtual void apply_jobs(const ExpertWork& work, const ExpertJobs& jobs) = 0;
  virtual void mix(const Mixture& mixture, Rows residual) = 0;
};

}  // namespace moraine::compute
