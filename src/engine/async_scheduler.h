#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "engine/scheduler_settings.h"
#include "engine/scheduler_status.h"
#include "placement/usage.h"

namespace moraine::gguf {
class Reader;
}

namespace moraine::engine {

struct Settings;

/// Where the weights are.
struct Inventory {
  experts::Survey experts;
  uint64_t dense_bytes = 0;
  bool has_gpu = false;  ///< If so, it holds the dense weights and the running sequences.
  std::string summary;
  std::vector<placement::RankUsage> ranks{};  ///< Empty for a single process.
};

/// A model and its `Scheduler` on a thread of their own, for many clients. Any thread may call it. Its destructor,
/// which no callback may call, cancels all jobs, waits for their `on_end`, saves the cache if that has a folder, and
/// unloads the model.
class AsyncScheduler {
 public:
  virtual ~AsyncScheduler() = default;

  /// Returns nothing if the queue is full. Throws `UsageError` for a job that cannot run: its prompt is empty or
  /// exceeds the context, or a token or a setting is out of range. In both cases no callback is called.
  virtual std::optional<JobId> submit(Job job) = 0;
  /// Returns at once. The job's `on_end` follows within a chunk. A job that has ended is ignored.
  virtual void cancel(JobId job) = 0;
  virtual SchedulerStatus status() const = 0;
  /// A new inventory, taken between two passes of the model, or the last one if this pass outlasts `patience`.
  virtual std::shared_ptr<const Inventory> inventory(std::chrono::milliseconds patience) = 0;

  /// The most tokens of a prompt and its answer together.
  virtual int context() const = 0;
  /// The width of the logits, which may exceed the tokenizer's vocabulary.
  virtual int vocabulary() const = 0;
};

/// Loads the model on a new thread, which alone will use it, and waits for that. `file` must outlive the scheduler.
/// Throws `platform::FileChanged` if it is no longer what was opened.
std::unique_ptr<AsyncScheduler> start_scheduler(const gguf::Reader& file, const Settings& engine,
                                                const SchedulerSettings& settings, const Progress& progress = {});

}  // namespace moraine::engine
