#include "engine/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "compute/device_full.h"

namespace moraine::engine {
namespace {

using compute::kPageTokens;

class Pipeline {
 public:
  Pipeline(std::span<StageRunner* const> runners, const Window& window)
      : runners_(runners), window_(window), rows_done_(runners.size()) {}

  void run() {
    {
      std::vector<std::jthread> threads;
      for (size_t stage = 0; stage + 1 < runners_.size(); ++stage) threads.emplace_back([=, this] { attempt(stage); });
      attempt(runners_.size() - 1);
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void attempt(size_t stage) {
    try {
      work(stage);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void work(size_t stage) {
    const int total = static_cast<int>(window_.tokens.rows.size());
    int chunk = runners_[stage]->plan().chunk;
    for (int done = 0; done < total;) {
      const int count = chunk_rows(window_.sequence.size() + done, total - done, chunk);
      if (!await_input(stage, done + count)) return;
      try {
        read(stage, done, count);
      } catch (const compute::DeviceFull& full) {
        if (stage == 0 && done == 0) throw;  // The caller can make room and try again.
        if (count <= kPageTokens) throw Error(full.what());
        chunk = round_up(count / 2, kPageTokens);
        continue;
      }
      done += count;
      const std::scoped_lock lock(mutex_);
      rows_done_[stage] = done;
      changed_.notify_all();
    }
  }

  /// False once any stage has failed.
  bool await_input(size_t stage, int rows) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return failure_ || stage == 0 || rows_done_[stage - 1] >= rows; });
    return !failure_;
  }

  void read(size_t stage, int first, int count) {
    std::vector<compute::RowMeta> row_meta;
    std::vector<models::Snapshot> snapshots;
    std::vector<int> input_ends;
    int skipped = first;  // The first row's position, less the sequence's length.
    const auto place_up_to = [&](int end) {
      const int placed = static_cast<int>(row_meta.size());
      window_.sequence.describe_run(stage, skipped + placed, end - placed, end - placed, row_meta);
    };
    for (const int end : window_.readout.input_ends) {
      if (end > first + count) break;
      if (end > first) place_up_to(input_ends.emplace_back(end - first));
      skipped = first - end - window_.sequence.size();
    }
    for (const Snapshot& snapshot : window_.snapshots) {
      const int row = snapshot.position - window_.sequence.size() - first;
      if (row <= 0 || row > count) continue;
      place_up_to(row);
      snapshots.push_back({snapshot.position, snapshot.state->on(stage)});
    }
    place_up_to(count);
    const int later = static_cast<int>(window_.tokens.rows.size()) - first - count;
    const auto upcoming =
        later > 0 ? window_.tokens.rows.subspan(first + count, std::min(count, later)) : window_.tokens.upcoming;
    runners_[stage]->prefill({row_meta,
                              {window_.tokens.rows.subspan(first, count), upcoming},
                              runners_.size() > 1 ? window_.rows.slice(first, count) : compute::Rows{},
                              {std::clamp(window_.readout.rows - later, 0, count), window_.readout.take, input_ends},
                              snapshots,
                              some_of(window_.given, first, count),
                              first});
  }

  std::span<StageRunner* const> runners_;
  const Window& window_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> rows_done_;  ///< By stage.
  std::exception_ptr failure_;
};

}  // namespace

void run_pipeline(std::span<StageRunner* const> runners, const Window& window) { Pipeline(runners, window).run(); }

}  // namespace moraine::engine
