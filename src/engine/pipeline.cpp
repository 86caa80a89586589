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

/// What a stage is told of a chunk.
struct ChunkLayout {
  /// Of the rows from `first` to `end` of a window.
  ChunkLayout(std::span<const Window::Part> parts, size_t stage, int first, int end) {
    for (int start = 0; const Window::Part& part : parts) {
      const int from = std::max(first - start, 0);
      const int to = std::min(end - start, part.rows);
      if (from < to) add(part, stage, from, to);
      start += part.rows;
    }
  }

  void add(const Window::Part& part, size_t stage, int from, int to) {
    const int wanted = std::clamp(part.readout.rows - (part.rows - to), 0, to - from);
    int position = part.first_position + from;
    const int end = part.first_position + to;
    const auto sequence = static_cast<int>(sequences.size());
    sequences.push_back({to - from, position, wanted});
    readouts.push_back(&part.readout);
    const auto add_run = [&](int run_end) {
      const int rows = run_end - position;
      part.sequence.describe_run(stage, std::exchange(position, run_end) - part.sequence.size(), rows, rows, row_meta);
    };
    for (const Snapshot& snapshot : part.snapshots) {
      if (snapshot.position <= position || snapshot.position > end) continue;
      add_run(snapshot.position);
      snapshots.push_back({sequence, snapshot.position, snapshot.state->on(stage)});
    }
    add_run(end);
  }

  std::vector<compute::RowMeta> row_meta;
  std::vector<models::SequenceRows> sequences;
  std::vector<models::Snapshot> snapshots;
  std::vector<const Readout*> readouts;  ///< By sequence.
};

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
    int chunk = even_chunk(runners_[stage]->plan().chunk, total);
    for (int done = 0; done < total;) {
      const int count = chunk_end(done + chunk) - done;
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

  /// Stages overlap most if a window's chunks are about equal. The first is short by its offset from the page grid.
  int even_chunk(int most, int total) const {
    if (runners_.size() == 1 || total <= most) return most;
    const int rows = total + window_.parts[0].first_position % kPageTokens;
    return round_up(ceil_div(rows, ceil_div(rows, most)), kPageTokens);
  }

  /// The last row up to `limit` before which a chunk may end: between two parts, or on a part's page grid.
  int chunk_end(int limit) const {
    int first = 0;
    for (const Window::Part& part : window_.parts) {
      if (first + part.rows > limit)
        return std::max(first, limit - (part.first_position + limit - first) % kPageTokens);
      first += part.rows;
    }
    return first;
  }

  /// False once any stage has failed.
  bool await_input(size_t stage, int rows) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return failure_ || stage == 0 || rows_done_[stage - 1] >= rows; });
    return !failure_;
  }

  void read(size_t stage, int first, int count) {
    const ChunkLayout layout(window_.parts, stage, first, first + count);
    const int later = static_cast<int>(window_.tokens.rows.size()) - first - count;
    const auto upcoming =
        later > 0 ? window_.tokens.rows.subspan(first + count, std::min(count, later)) : window_.tokens.upcoming;
    runners_[stage]->prefill({layout.row_meta,
                              {window_.tokens.rows.subspan(first, count), upcoming},
                              runners_.size() > 1 ? window_.rows.slice(first, count) : compute::Rows{},
                              layout.sequences,
                              layout.snapshots,
                              some_of(window_.given, first, count),
                              first,
                              [&](int sequence, Logits logits) { layout.readouts[sequence]->take(logits); }});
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
