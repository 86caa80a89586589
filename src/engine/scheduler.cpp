#include "engine/scheduler.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "engine/batcher.h"

namespace moraine::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// The cache goes to disk once no job has come for so long.
constexpr std::chrono::seconds kSaveAfter(1);

/// A draft head's keys and values lie in the model's pages.
cache::Key root_key(const gguf::Reader& file, const Engine& engine, compute::KvType kv_type) {
  const cache::Key key = cache::root_key(file, engine.site().assignment(), kv_type);
  const gguf::Reader* const head = engine.blueprint().head();
  if (head == nullptr) return key;
  const cache::Key of_head = cache::root_key(*head, "", kv_type);
  return cache::derive(key, std::as_bytes(std::span(of_head)));
}

/// All that lives on the scheduler's thread.
struct Workshop {
  Workshop(const gguf::Reader& file, const Settings& model, const SchedulerSettings& settings, const Progress& progress)
      : engine(file, model, progress),
        store(engine.allocator(), cache::budget_for(engine, settings), settings.cache.folder),
        tree(engine, store, root_key(file, engine, model.kv_type)),
        batcher(engine, store, settings) {}

  Engine engine;
  cache::Store store;
  cache::PrefixTree tree;
  Batcher batcher;
};

/// What other threads have asked for since the last turn.
struct Mail {
  Batcher::Slots submitted;
  std::vector<JobId> cancelled;
};

class ThreadedScheduler final : public Scheduler {
 public:
  ThreadedScheduler(const gguf::Reader& file, const Settings& model, const SchedulerSettings& settings,
                    const Progress& progress)
      : most_jobs_(int64_t{settings.slots} + settings.queue) {
    std::packaged_task<void()> load([&] {
      shop_ = std::make_unique<Workshop>(file, model, settings, progress);
      take_inventory();
    });
    std::future<void> loaded = load.get_future();
    thread_ = std::jthread([this, load = std::move(load)]() mutable {
      load();
      if (shop_) work();
      shop_.reset();
    });
    loaded.get();
    context_ = shop_->engine.context();
    vocabulary_ = shop_->engine.layout().vocabulary;
  }

  ~ThreadedScheduler() override {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    wake_.notify_one();
  }

  std::optional<JobId> submit(Job job) override {
    try {
      check(job, context_, vocabulary_);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    const JobId id = ++latest_id_;
    auto slot = std::make_unique<Slot>(id, std::move(job), shop_->engine, shop_->tree);
    const std::scoped_lock lock(mutex_);
    if (is_stopping_ || jobs_ >= most_jobs_) {
      refused_ += 1;
      return std::nullopt;
    }
    mail_.submitted.push_back(std::move(slot));
    jobs_ += 1;
    wake_.notify_one();
    return id;
  }

  void cancel(JobId job) override {
    const std::scoped_lock lock(mutex_);
    if (jobs_ > 0) mail_.cancelled.push_back(job);
  }

  SchedulerStatus status() const override {
    const std::scoped_lock lock(mutex_);
    SchedulerStatus status = status_;
    status.queued = static_cast<int>(jobs_ - std::ssize(status.slots));
    status.counters.jobs_refused = refused_;
    return status;
  }

  std::shared_ptr<const Inventory> inventory(std::chrono::milliseconds patience) override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Inventory> earlier = inventory_;
    wants_inventory_ = true;
    wake_.notify_one();
    inventory_taken_.wait_for(lock, patience, [&] { return inventory_ != earlier; });
    return inventory_;
  }

  int context() const override { return context_; }
  int vocabulary() const override { return vocabulary_; }

 private:
  void work() {
    Batcher& batcher = shop_->batcher;
    while (open_mail()) {
      batcher.admit();
      report();
      batcher.take_turn();
      report();
      if (batcher.is_idle()) rest();
    }
    batcher.cancel_all();
    report();
    while (shop_->store.has_unsaved()) shop_->store.save_one();
  }

  /// False if it was the last.
  bool open_mail() {
    std::unique_lock lock(mutex_);
    Mail mail = std::exchange(mail_, {});
    const bool goes_on = !is_stopping_;
    lock.unlock();
    for (auto& slot : mail.submitted) shop_->batcher.add(std::move(slot));
    for (const JobId job : mail.cancelled) shop_->batcher.cancel(job);
    return goes_on;
  }

  /// The status comes first, so that whoever hears of an end finds it counted and its place free.
  void report() {
    const Batcher::Slots ended = shop_->batcher.take_ended();
    std::unique_lock lock(mutex_);
    status_ = shop_->batcher.status();
    jobs_ -= std::ssize(ended);
    lock.unlock();
    for (const auto& slot : ended) slot->report_end();
    if (wants_inventory_.exchange(false)) take_inventory();
  }

  void take_inventory() {
    const Engine& engine = shop_->engine;
    auto taken = std::make_shared<const Inventory>(
        Inventory{engine.site().survey(), engine.layout().dense_file_bytes, engine.has_gpu(), engine.site().summary()});
    shop_->batcher.count_picks();
    const std::scoped_lock lock(mutex_);
    status_ = shop_->batcher.status();
    inventory_ = std::move(taken);
    inventory_taken_.notify_all();
  }

  /// Waits for a job, and meanwhile saves the cache piece by piece.
  void rest() {
    const auto save_time = Clock::now() + kSaveAfter;
    std::unique_lock lock(mutex_);
    while (!is_stopping_ && mail_.submitted.empty()) {
      const bool saves = shop_->store.has_unsaved() && Clock::now() >= save_time;
      if (saves || wants_inventory_) {
        lock.unlock();
        if (saves) shop_->store.save_one();
        report();
        lock.lock();
      } else if (shop_->store.has_unsaved()) {
        wake_.wait_until(lock, save_time);
      } else {
        wake_.wait(lock);
      }
    }
  }

  int64_t most_jobs_;
  int context_ = 0;
  int vocabulary_ = 0;
  std::atomic<JobId> latest_id_ = 0;
  std::atomic<bool> wants_inventory_ = false;
  std::unique_ptr<Workshop> shop_;

  mutable std::mutex mutex_;  ///< For these:
  std::condition_variable wake_;
  Mail mail_;
  int64_t jobs_ = 0;  ///< Accepted and not ended.
  uint64_t refused_ = 0;
  SchedulerStatus status_;
  std::shared_ptr<const Inventory> inventory_;
  std::condition_variable inventory_taken_;
  bool is_stopping_ = false;

  std::jthread thread_;  ///< Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<Scheduler> start_scheduler(const gguf::Reader& file, const Settings& engine,
                                           const SchedulerSettings& settings, const Progress& progress) {
  if (settings.slots < 1 || settings.queue < 0) fail<UsageError>("A server needs a slot, and a queue of 0 or more.");
  return std::make_unique<ThreadedScheduler>(file, engine, settings, progress);
}

}  // namespace moraine::engine
