#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "compute/operations.h"
#include "compute/profile.h"
#include "compute/scratch.h"
#include "compute/tensors.h"

namespace moraine::compute {

// Few of this header's users call the operations that take these.
struct Attention;
struct AttentionInput;
struct DeltaNet;
struct DeltaNetInput;
struct Indexer;
struct Routine;

/// Owned memory. It must not outlive the device that gave it.
using Buffer = std::shared_ptr<std::byte>;

/// A sequence of calls of a device's operations. It never looks at their results, so it can be recorded or rehearsed.
using Program = std::function<void()>;

/// Fills `rows`, in host memory, with a batch's rows from `first` on.
using RowSource = std::function<void(int first, Rows rows)>;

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

  /// Aligned to `kMemoryAlignment`, with any contents. Throws `Error` when the device is full.
  virtual Buffer allocate(size_t bytes, Lifetime lifetime) = 0;
  /// Zeroed host memory that the device copies fastest.
  virtual Buffer allocate_host(size_t bytes) = 0;
  /// `from` may be reused as soon as the call returns.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// Uploads without waiting: `from` is from `allocate_host`, and must stay as it is until the next download.
  virtual void start_upload(void* to, const void* from, size_t bytes) { upload(to, from, bytes); }
  /// Returns once the bytes have arrived, and so once all earlier copies and operations have ended.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  /// Splits a download of memory that will not change any more. It waits only for the earlier operations, and returns
  /// the copy itself, for one other thread to make while passes go on.
  virtual std::function<void()> download_aside(void* to, const void* from, size_t bytes) {
    download(to, from, bytes);
    return [] {};
  }
  virtual void zero(void* memory, size_t bytes) = 0;

  // Passes. Operations are called only by a program that one of these runs. What must outlive the program goes to
  // allocated memory, since scratch memory ends with it.

  /// Runs a decode step. A device may call `program` once or twice, record what it does, and replay that for every
  /// later step with the same `shape`: all that differs between such steps must lie in the device's memory.
  virtual void run_step(uint64_t shape, const Program& program) = 0;
  /// Runs a program that is not worth recording, such as a prefill chunk's. It may be rehearsed first.
  virtual void run_once(const Program& program) = 0;
  /// Like `run_once`, except that a dense product with F16 or BF16 weights may round its inputs to that format, for the
  /// sake of tensor cores. A row's result still does not depend on the other rows, nor on their number.
  virtual void run_prefill(const Program& program) { run_once(program); }
  virtual Scratch& scratch() = 0;

  /// Calls `branch`, whose operations a device may run beside those that follow, up to `join`. Neither side may touch
  /// what the other writes. The branch may not wait for the host, and holds its scratch memory until the caller's scope
  /// ends. Branches do not nest.
  virtual void fork(const Program& branch) { branch(); }
  /// Does nothing without a branch.
  virtual void join() {}

  // Profiles. Not during a pass.

  /// Profiling slows steps a little, and does not change their results.
  virtual void set_profiling(bool is_on) = 0;
  /// Where the time has gone since the last call, or since profiling was turned on.
  virtual Profile take_profile() = 0;

  // Operations.

  /// out = weight * in / sqrt(mean(in^2) + epsilon), row by row.
  virtual void normalise(Rows in, const float* weight, float epsilon, Operand out) = 0;
  /// Multiplies every row of `in` by each matrix.
  virtual void project(Operand in, std::span<const Projection> projections) = 0;
  /// Cuts the rows of `in` into groups of `weights.in` values, and multiplies each by its own share of the matrix's
  /// rows.
  virtual void project_groups(Operand in, const Matrix& weights, Rows out) = 0;
  virtual void feed_forward(Operand in, const FeedForward& weights, Target target) = 0;

  /// Runs a small operation of routines/, or one that a family of models has added. See routines/routine_list.h.
  virtual void run(const Routine& routine) = 0;
  /// Fills `to` from the host. `source` is called anew in every step, while the earlier operations run, and may take as
  /// long as it needs. `staging` is from `allocate_host`, and has at least `kWideStepRows` rows of the same width.
  virtual void bring(Rows to, Rows staging, const RowSource& source) = 0;

  /// Stores the rows' keys and values in the KV cache, then lets each row attend to its sequence up to itself. Without
  /// queries it only stores.
  virtual void attend(const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out) = 0;
  /// For sparse attention: scores the past with a small indexer, and lists what each row will attend to.
  virtual void select(const Batch& batch, const Indexer& indexer) = 0;
  /// Runs a gated delta net, and advances its state by each run's `run_kept` rows. It leaves `in` unchanged, so a step
  /// that verifies drafts can keep no row and commit later. A commit is a second call with the same `in`, the accepted
  /// rows in `run_kept`, and an `out` with null data. A commit's kernels wait neither for each other nor for earlier
  /// kernels, so an upload or a download must separate it from its step.
  virtual void delta_net(const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) = 0;

  /// Chooses each row's experts from its scores, one for each expert.
  virtual void route(Rows scores, SelectedExperts selected) = 0;
  /// Computes every selected expert, given all the layer's experts one after another.
  virtual void apply_experts(const ExpertWork& work, const std::byte* experts, int expert_count) = 0;
  /// Computes the selected experts that `jobs` name. It reads no weights of `work.selected`, and its experts only to
  /// find their scales and biases.
  virtual void apply_jobs(const ExpertWork& work, const ExpertJobs& jobs) = 0;
  virtual void mix(const Mixture& mixture, Rows residual) = 0;
};

}  // namespace moraine::compute
