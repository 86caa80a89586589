#include "platform/disk_queue.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace moraine::platform {
namespace {

using enum DiskQueue::Urgency;

/// Enough reads under way to fill a fast SSD.
constexpr size_t kDepth = 16;
/// A read that has begun cannot be taken back, and an urgent one may have to wait for it.
constexpr size_t kGuessDepth = 2;
/// Longer than the pauses within an answer, in which idle reads would only delay the next urgent ones.
constexpr std::chrono::milliseconds kQuiet(200);

constexpr size_t rank(DiskQueue::Urgency urgency) { return static_cast<size_t>(urgency); }

}  // namespace

struct DiskQueue::Request {
  std::map<uint64_t, std::deque<DiskRead>> waiting;  ///< By volume. No entry is empty.
  int under_way = 0;
  Urgency urgency = kNow;
  std::exception_ptr failure;

  bool has_ended() const { return waiting.empty() && under_way == 0; }

  std::vector<DiskRead> take(uint64_t volume, size_t most) {
    std::deque<DiskRead>& rest = waiting.at(volume);
    std::vector<DiskRead> reads;
    for (; reads.size() < most && !rest.empty(); rest.pop_front()) reads.push_back(rest.front());
    if (rest.empty()) waiting.erase(volume);
    return reads;
  }
};

DiskQueue::~DiskQueue() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  for (auto& [volume, disk] : disks_) disk.has_work.notify_all();
}

const DirectFile& DiskQueue::open(const InputFile& file) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(files_, &file, [](const DirectFile& known) { return &known.buffered(); });
  return found != files_.end() ? *found : files_.emplace_back(file, method_ != DiskMethod::kBuffered);
}

DiskQueue::Ticket DiskQueue::start(std::span<const DiskRead> reads, Urgency urgency) {
  auto ticket = std::make_shared<Request>();
  for (const auto& [file, offset, to] : reads) {
    for (size_t done = 0; done < to.size(); done += DiskReader::kMostBytes)
      ticket->waiting[file->volume()].push_back(
          {file, offset + done, to.subspan(done, std::min(DiskReader::kMostBytes, to.size() - done))});
  }
  const std::scoped_lock lock(mutex_);
  enqueue(ticket, urgency);
  return ticket;
}

bool DiskQueue::hurry(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  if (ticket->urgency != kNow) enqueue(ticket, kNow);
  return ticket->has_ended();
}

bool DiskQueue::has_ended(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  return ticket->has_ended();
}

size_t DiskQueue::withdraw(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  for (const auto& [volume, reads] : std::exchange(ticket->waiting, {})) {
    for (const DiskRead& read : reads) bytes += read.to.size();
  }
  return bytes;
}

void DiskQueue::finish(const Ticket& ticket) {
  hurry(ticket);
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return ticket->has_ended(); });
  if (ticket->failure) std::rethrow_exception(ticket->failure);
}

void DiskQueue::cancel(const Ticket& ticket) {
  withdraw(ticket);
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return ticket->has_ended(); });
}

void DiskQueue::enqueue(const Ticket& ticket, Urgency urgency) {
  for (const auto& [volume, reads] : ticket->waiting) {
    Disk& disk = disks_[volume];
    disk.volume = volume;
    if (disk.threads.empty()) start_threads(disk);
  }
  ticket->urgency = urgency;
  for (const auto& [volume, reads] : ticket->waiting) {
    disks_[volume].queues[rank(urgency)].push_back(ticket);
    disks_[volume].has_work.notify_one();
  }
}

void DiskQueue::start_threads(Disk& disk) {
  const auto suits_ring = [&](const DirectFile& file) { return file.volume() != disk.volume || file.is_direct(); };
  const bool tries_ring = method_ == DiskMethod::kRing && std::ranges::all_of(files_, suits_ring);
  for (size_t depth = 0; depth < kDepth;) {
    auto reader = std::make_unique<DiskReader>(tries_ring);
    depth += reader->depth();
    disk.threads.emplace_back([this, &disk, own = std::move(reader)] { work(disk, *own); });
  }
}

std::optional<DiskQueue::Urgency> DiskQueue::await_work(Disk& disk, std::unique_lock<std::mutex>& lock) const {
  const auto has = [&](Urgency urgency) {
    std::deque<Ticket>& queue = disk.queues[rank(urgency)];
    while (!queue.empty() && !queue.front()->waiting.contains(disk.volume)) queue.pop_front();
    return !queue.empty();
  };
  while (!is_stopping_) {
    if (has(kNow)) return kNow;
    if (has(kGuess) && disk.under_way[rank(kNow)] == 0 && disk.under_way[rank(kGuess)] < kGuessDepth) return kGuess;
    const Clock::time_point quiet_at = disk.last_asked + kQuiet;
    if (!has(kWhenIdle)) {
      disk.has_work.wait(lock);
    } else if (Clock::now() < quiet_at) {
      disk.has_work.wait_until(lock, quiet_at);
    } else {
      return kWhenIdle;
    }
  }
  return std::nullopt;
}

void DiskQueue::work(Disk& disk, DiskReader& reader) {
  std::unique_lock lock(mutex_);
  while (const std::optional<Urgency> urgency = await_work(disk, lock)) {
    const Ticket ticket = disk.queues[rank(*urgency)].front();
    // One thread copies what it has read while the disk serves the next, so guesses go one to a thread.
    const std::vector<DiskRead> reads = ticket->take(disk.volume, urgency == kGuess ? 1 : reader.depth());
    ++ticket->under_way;
    ++disk.under_way[rank(*urgency)];
    if (urgency != kWhenIdle) disk.last_asked = Clock::now();
    disk.has_work.notify_one();  // For whatever is left.

    lock.unlock();
    std::exception_ptr failure;
    try {
      reader.read(reads);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();

    if (failure) ticket->failure = std::move(failure);
    --disk.under_way[rank(*urgency)];
    --ticket->under_way;
    if (ticket->has_ended()) has_ended_.notify_all();
  }
}

}  // namespace moraine::platform
