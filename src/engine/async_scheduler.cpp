#include "engine/async_scheduler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "engine/scheduler.h"

namespace moraine::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// The cache goes to disk once no job has come for so long.
constexpr std::chrono::seconds kSaveAfter(1);
/// How often a scheduler without jobs looks for faults.
constexpr std::chrono::seconds kCheckEvery(1);
/// The longest that jobs which can do nothing now are left alone.
constexpr std::chrono::milliseconds kStall(50);

/// A draft head's KV cache lies in the model's pages, and a vision tower's rows enter them, so the key names both too.
cache::Key root_key(const gguf::Reader& file, const Engine& engine, compute::KvType kv_type) {
  cache::Key key = cache::root_key(file, engine.placement().assignment(), kv_type);
  for (const gguf::Reader* other : {engine.spec().head(), engine.spec().mmproj()}) {
    if (other == nullptr) continue;
    const cache::Key of_other = cache::root_key(*other, "", kv_type);
    key = cache::derive(key, std::as_bytes(std::span(of_other)));
  }
  return key;
}

Settings for_serving(Settings model, const SchedulerSettings& settings) {
  model.placement.serving = {settings.request_ram, settings.cache.ram_bytes};
  model.placement.saves_state = !settings.cache.folder.empty();
  return model;
}

std::optional<Fault> find_fault(Engine& engine) {
  try {
    engine.placement().check_gpus();
  } catch (const Error& error) {
    return Fault{Fault::Kind::kGpuLost, fmt::format("The GPU is lost. {}", error.what())};
  }
  try {
    engine.files().check();
    engine.placement().workers().check_files();
  } catch (const Error& error) {
    return Fault{Fault::Kind::kFileChanged, error.what()};
  }
  return std::nullopt;
}

/// All that lives on the scheduler's thread.
struct SchedulerState {
  SchedulerState(const gguf::Reader& file, const Settings& model, const SchedulerSettings& settings,
                 const Progress& progress)
      : engine(file, for_serving(model, settings), progress),
        scheduler(engine, settings, root_key(file, engine, model.kv_type)) {
    engine.files().check();
  }

  Engine engine;
  Scheduler scheduler;
};

/// What other threads have asked for since the last turn.
struct Mail {
  Scheduler::Slots submitted;
  std::vector<JobId> cancelled;
};

class ThreadedScheduler final : public AsyncScheduler {
 public:
  ThreadedScheduler(const gguf::Reader& file, const Settings& model, const SchedulerSettings& settings,
                    const Progress& progress)
      : most_jobs_(int64_t{settings.slots} + settings.queue), cache_settings_(settings.cache) {
    std::packaged_task<void()> load([&] {
      state_ = std::make_unique<SchedulerState>(file, model, settings, progress);
      take_inventory();
    });
    std::future<void> loaded = load.get_future();
    thread_ = std::jthread([this, load = std::move(load)]() mutable {
      load();
      if (state_) work();
      leaving_.clear();
      state_.reset();
    });
    loaded.get();
    context_ = state_->engine.context();
    vocabulary_ = state_->engine.layout().vocabulary;
  }

  ~ThreadedScheduler() override {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    wake_.notify_one();
  }

  std::optional<JobId> submit(Job job) override {
    std::unique_ptr<Slot> slot;
    try {
      slot = state_->scheduler.new_slot(std::move(job), {}, [this] { wake_for_mask(); });
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    const JobId id = slot->id();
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
    status.fault = fault_;
    status.counters.jobs_refused = refused_;
    status.counters.selected = selected_;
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
    Scheduler& scheduler = state_->scheduler;
    while (open_mail()) {
      if (fault_) scheduler.fail_all(fault_->cause);
      scheduler.admit();
      const bool some_ended = report();
      const bool has_worked = scheduler.take_turn();
      const bool more_ended = report();
      if (scheduler.is_idle()) {
        rest();
      } else if (!has_worked && !some_ended && !more_ended) {
        stall();
      }
    }
    scheduler.cancel_all();
    scheduler.admit();
    report();
    while (scheduler.cache().has_unsaved() && !cache_settings_.folder_ends.stop_requested())
      scheduler.cache().save_one();
  }

  /// Passes submissions and cancellations on. False once the scheduler is to stop.
  bool open_mail() {
    std::unique_lock lock(mutex_);
    Mail mail = std::exchange(mail_, {});
    const bool goes_on = !is_stopping_;
    is_mask_ready_ = false;
    lock.unlock();
    for (auto& slot : mail.submitted) state_->scheduler.add(std::move(slot));
    for (const JobId job : mail.cancelled) state_->scheduler.cancel(job);
    return goes_on;
  }

  /// Publishes the status and then reports the jobs that have ended, so that whoever hears of an end finds it counted
  /// and its slot free. Returns whether any job has ended.
  bool report() {
    Scheduler::Slots ended = state_->scheduler.take_ended();
    if (std::ranges::any_of(ended, [](const auto& slot) { return slot->outcome().stop == Stop::kFailed; }))
      look_for_fault();
    if (!ended.empty()) count_selected();
    std::unique_lock lock(mutex_);
    status_ = state_->scheduler.status();
    jobs_ -= std::ssize(ended);
    lock.unlock();
    for (auto& slot : ended) leaving_.emplace_back(std::move(slot))->report_end();
    std::erase_if(leaving_, [](const auto& slot) { return !slot->is_mask_pending(); });
    if (wants_inventory_.exchange(false)) take_inventory();
    return !ended.empty();
  }

  /// It visits every expert, so it is not done for each step.
  void count_selected() {
    const experts::Counters selected = state_->engine.evaluator().take_counters();
    const std::scoped_lock lock(mutex_);
    selected_ += selected;
  }

  void look_for_fault() {
    if (fault_) return;
    std::optional<Fault> fault = find_fault(state_->engine);
    const std::scoped_lock lock(mutex_);
    fault_ = std::move(fault);
  }

  void wake_for_mask() {
    const std::scoped_lock lock(mutex_);
    is_mask_ready_ = true;
    wake_.notify_one();
  }

  /// Sleeps while every job waits for its grammar mask or for memory.
  void stall() {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, kStall,
                   [this] { return is_mask_ready_ || is_stopping_ || wants_inventory_ || !mail_.submitted.empty(); });
  }

  void take_inventory() {
    const Engine& engine = state_->engine;
    auto taken = std::make_shared<const Inventory>(
        Inventory{engine.placement().survey(), engine.layout().dense_file_bytes, engine.has_gpu(),
                  engine.placement().summary(), engine.placement().usage_of_ranks()});
    count_selected();
    const std::scoped_lock lock(mutex_);
    status_ = state_->scheduler.status();
    inventory_ = std::move(taken);
    inventory_taken_.notify_all();
  }

  /// Waits for a job. Meanwhile it closes the gaps in VRAM and saves the cache, piece by piece, and looks for faults.
  void rest() {
    cache::PrefixStore& cache = state_->scheduler.cache();
    const auto save_time = cache_settings_.saves_when_idle ? Clock::now() + kSaveAfter : Clock::time_point::max();
    auto check_time = Clock::now() + kCheckEvery;
    const auto is_needed = [this] { return is_stopping_ || !mail_.submitted.empty(); };
    std::unique_lock lock(mutex_);
    while (!is_needed()) {
      lock.unlock();
      if (Clock::now() >= check_time) {
        look_for_fault();
        check_time = Clock::now() + kCheckEvery;
      }
      const bool has_moved = cache.compact_one();
      const bool saves = cache.has_unsaved() && Clock::now() >= save_time;
      if (saves) cache.save_one();
      report();
      lock.lock();
      if (has_moved || saves) continue;
      wake_.wait_until(lock, cache.has_unsaved() ? std::min(save_time, check_time) : check_time,
                       [&] { return is_needed() || wants_inventory_; });
    }
  }

  int64_t most_jobs_;
  CacheSettings cache_settings_;
  int context_ = 0;
  int vocabulary_ = 0;
  std::atomic<bool> wants_inventory_ = false;
  std::unique_ptr<SchedulerState> state_;
  Scheduler::Slots leaving_;  ///< Jobs that have ended while their masks are still being computed.

  mutable std::mutex mutex_;  ///< Guards the members of this paragraph.
  std::condition_variable wake_;
  Mail mail_;
  int64_t jobs_ = 0;  ///< Those accepted and not ended.
  uint64_t refused_ = 0;
  experts::Counters selected_;
  SchedulerStatus status_;
  std::shared_ptr<const Inventory> inventory_;
  std::condition_variable inventory_taken_;
  std::optional<Fault> fault_;  ///< The scheduler's thread, which alone writes it, needs no lock to read it.
  bool is_mask_ready_ = false;
  bool is_stopping_ = false;

  std::jthread thread_;  ///< Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<AsyncScheduler> start_scheduler(const gguf::Reader& file, const Settings& engine,
                                                const SchedulerSettings& settings, const Progress& progress) {
  if (settings.slots < 1 || settings.queue < 0) fail<UsageError>("A server needs a slot, and a queue of 0 or more.");
  file.check_unchanged();
  try {
    return std::make_unique<ThreadedScheduler>(file, engine, settings, progress);
  } catch (const Error&) {
    file.check_unchanged();  // A changed file would be the true cause.
    throw;
  }
}

}  // namespace moraine::engine
