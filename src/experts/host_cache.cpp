#include "experts/host_cache.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/saturating.h"
#include "base/units.h"
#include "platform/pages.h"

namespace moraine::experts {
namespace {

using Urgency = platform::DiskQueue::Urgency;

/// Few enough to pin quickly, and small enough to follow a sequence's growth.
constexpr size_t kPieces = 64;
constexpr size_t kPinningHeadroom = 512 * kMiB;
/// Reads displace at most one slot in so many at a time, but enough to keep a disk busy.
constexpr int kSlotsPerDisplaced = 16;
constexpr int kLeastDisplaced = 32;
/// With so many choices for each of a layer's experts, a prompt selects most of even the cold ones.
constexpr int kChoicesOfLongPrompt = 8;

}  // namespace

HostCache::HostCache(std::vector<Layer> layers, size_t bytes, platform::DiskQueue& disk, compute::Gpu* gpu,
                     uint64_t pin_limit)
    : layers_(std::move(layers)),
      disk_(disk),
      gpu_(gpu),
      pin_limit_(pin_limit),
      cache_(layers_, bytes, Cache::Horizon::kLongRun) {
  const size_t least = Cache::least_bytes(layers_);  // These are a piece of their own, which is never given back.
  for (int slot = 0; slot < cache_.slot_count(); ++slot) {
    const size_t offset = cache_.offset(slot);
    if (slot == 0 || offset == least || (offset > least && pieces_.back().bytes >= bytes / kPieces))
      pieces_.push_back({offset});
    pieces_.back().bytes = cache_.end(slot) - pieces_.back().offset;
    slots_.push_back({static_cast<int>(pieces_.size()) - 1});
  }
  // The files are opened now, since they may be replaced or deleted later.
  for (const Layer& layer : layers_) {
    for (const Extent& extent : layer.extents) disk_.open(*extent.file);
  }
}

HostCache::~HostCache() {
  for (int slot = static_cast<int>(slots_.size()); slot-- > 0;) cancel_reading(slot);
}

void HostCache::recall(std::span<const float> uses) {
  auto next = uses.begin();
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    for (int expert = 0; expert < layers_[layer].count; ++expert, ++next) {
      if (*next > 0) cache_.warm(layer, expert, *next);
    }
  }
}

std::vector<float> HostCache::uses() const {
  std::vector<float> counts;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    for (int expert = 0; expert < layers_[layer].count; ++expert) {
      const auto count = static_cast<float>(cache_.uses(layer, expert));
      counts.push_back(cache_.was_used(layer, expert) ? std::max(count, std::numeric_limits<float>::min()) : 0);
    }
  }
  return counts;
}

std::vector<ExpertId> HostCache::hottest() const {
  std::vector<ExpertId> known;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    for (int expert = 0; expert < layers_[layer].count; ++expert) {
      if (cache_.was_used(layer, expert)) known.push_back({layer, expert});
    }
  }
  std::ranges::sort(known, std::greater(), [&](const ExpertId& one) { return cache_.heat(one.layer, one.expert); });
  return known;
}

void HostCache::fill(compute::Cpu& cpu, const Progress& progress) {
  if (!has_room_for_all()) {
    for (const auto& [layer, expert] : hottest()) start_reading(layer, expert, Urgency::kWhenIdle);
    return release();
  }
  uint64_t done = 0;
  for (int index = 0; index < std::ssize(layers_); ++index) {
    const Layer& layer = layers_[index];
    std::vector<std::byte*> places;
    for (int expert = 0; expert < layer.count; ++expert) {
      const int slot = cache_.admit(index, expert).value_or(0);
      cache_.set_anchored(slot, true);  // Nothing will be evicted, and anchored slots need no ordering by heat.
      places.push_back(address(slot));
    }
    cpu.parallel_for(layer.count, [&](int expert) { layer.read(expert, places[expert]); });
    done += layer.bytes();
    if (progress) progress(done, total_bytes(layers_));
  }
  release();
}

void HostCache::pin_filled() {
  if (!has_room_for_all() || gpu_ == nullptr) return;
  for (Piece& piece : pieces_) pin(piece);
  if (gpu_ != nullptr) return;
  // The limit has been reached, and KV pages and other GPUs' buffers cannot do without pinning.
  size_t freed = 0;
  for (auto piece = pieces_.rbegin(); piece != pieces_.rend() && freed < kPinningHeadroom; ++piece) {
    if (std::exchange(piece->pin, nullptr)) freed += piece->bytes;
  }
}

void HostCache::resize(size_t bytes) {
  const auto first_gone =
      std::ranges::find_if(pieces_, [&](const Piece& one) { return one.offset + one.bytes > bytes; });
  const int before = cache_.slot_count();
  cache_.resize(first_gone == pieces_.end() ? bytes : first_gone->offset);
  if (cache_.slot_count() >= before) return;
  cache_.free_anchors();
  for (int slot = cache_.slot_count(); slot < before; ++slot) cancel_reading(slot);
  for (Piece& piece : std::span(first_gone, pieces_.end())) piece = {piece.offset, piece.bytes};
}

void HostCache::read_ahead(int layer, std::span<const int> guesses, bool is_prompt,
                           const std::function<bool(int expert)>& is_in_vram) {
  const Layer& own = layers_[layer];
  for (const int expert : guesses) cache_.hold(layer, expert);
  for (int index = 0; index < std::ssize(guesses); ++index) {
    const int expert = guesses[index];
    if (cache_.find(layer, expert) || (is_in_vram && is_in_vram(expert))) continue;
    if (!is_prompt && !record_.trusts(expert, index % own.used, own.shape.bytes)) continue;
    // A prompt needs the disk's whole rate, and has no read that a few wrong ones would delay much.
    if (!read_for_pass(layer, expert, is_prompt ? Urgency::kNow : Urgency::kGuess)) return;
    guesses_.push_back({layer, expert});
  }
}

std::vector<int> HostCache::guess_for_prompt(int layer, int rows) const {
  if (rows * layers_[layer].used < kChoicesOfLongPrompt * layers_[layer].count) return {};
  std::vector<int> experts(layers_[layer].count);
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::sort(experts, {}, [&](int expert) { return std::pair(-cache_.heat(layer, expert), expert); });
  return experts;
}

void HostCache::begin(int layer, const Demand& demand) {
  release();
  record_.judge(demand);
  std::erase_if(guesses_, [&](const ExpertId& guess) {
    const std::optional<int> slot = cache_.find(guess.layer, guess.expert);
    if (!slot || !slots_[*slot].reading) return true;
    if (guess.layer == layer && demand.has(guess.expert)) return false;
    bytes_read_ = less(bytes_read_, disk_.withdraw(slots_[*slot].reading));
    // A read into this slot would first have to wait for the guess's last part.
    if (!disk_.has_ended(slots_[*slot].reading)) cache_.hold(guess.layer, guess.expert);
    cache_.evict(*slot);
    return true;
  });
  displaced_ = static_cast<int>(guesses_.size());
}

bool HostCache::is_ready(int layer, int expert) const {
  const std::optional<int> slot = cache_.find(layer, expert);
  return slot && !slots_[*slot].reading;
}

bool HostCache::hold(int layer, int expert) {
  const std::optional<int> slot = cache_.hold(layer, expert);
  return slot && (!slots_[*slot].reading || disk_.hurry(slots_[*slot].reading));
}

bool HostCache::hold_hit(int layer, int expert) {
  return hold(layer, expert) && std::ranges::count(guesses_, expert, &ExpertId::expert) == 0;
}

size_t HostCache::request(int layer, std::span<Use> uses) {
  const auto has_slot = [&](const Use& use) { return cache_.hold(layer, use.expert).has_value(); };
  size_t held = std::ranges::partition(uses, has_slot).begin() - uses.begin();
  while (held < uses.size() && read_for_pass(layer, uses[held].expert, Urgency::kNow)) ++held;
  return held;
}

std::byte* HostCache::weights(int layer, int expert) {
  const std::optional<int> slot = cache_.find(layer, expert);
  if (!slot) fail("An expert was used before it was requested.");
  if (slots_[*slot].reading) finish_reading(*slot);
  pin(pieces_[slots_[*slot].piece]);
  return address(*slot);
}

bool HostCache::is_pinned(int layer, int expert) const {
  const std::optional<int> slot = cache_.find(layer, expert);
  return slot && pieces_[slots_[*slot].piece].pin;
}

void HostCache::release() {
  cache_.release();
  displaced_ = 0;
}

void HostCache::drop(int layer, int expert) {
  if (const std::optional<int> slot = cache_.find(layer, expert)) cache_.evict(*slot);
}

bool HostCache::would_take_back(ExpertId id) {
  return !cache_.find(id.layer, id.expert) && cache_.heat(id.layer, id.expert) >= cache_.coldest(id.layer);
}

std::byte* HostCache::take_back(ExpertId id) {
  const auto [layer, expert] = id;
  const std::optional<int> slot = would_take_back(id) ? cache_.admit(layer, expert) : std::nullopt;
  if (!slot) return nullptr;
  cancel_reading(*slot);
  try {
    address(*slot);
  } catch (const Error&) {
    cache_.evict(*slot);
    return nullptr;
  }
  return weights(layer, expert);
}

void HostCache::add_to(Survey& survey, std::span<const Cache* const> vram) const {
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    LayerSurvey& row = survey.layers.emplace_back();
    const size_t bytes = layers_[layer].shape.bytes;
    for (int expert = 0; expert < layers_[layer].count; ++expert) {
      const bool in_vram =
          std::ranges::any_of(vram, [&](const Cache* one) { return one->find(layer, expert).has_value(); });
      const bool in_ram = cache_.find(layer, expert).has_value();
      row.tiers.push_back(in_vram ? Tier::kVram : in_ram ? Tier::kRam : Tier::kDisk);
      row.heat.push_back(static_cast<float>(cache_.recent_uses(layer, expert)));
      survey.vram_bytes += in_vram ? bytes : 0;
      survey.ram_bytes += in_ram ? bytes : 0;
      survey.disk_bytes += in_vram || in_ram ? 0 : bytes;
    }
  }
}

std::byte* HostCache::address(int slot) {
  Piece& piece = pieces_[slots_[slot].piece];
  if (!piece.memory) piece.memory = platform::allocate_pages(piece.bytes);
  return piece.memory.get() + (cache_.offset(slot) - piece.offset);
}

void HostCache::pin(Piece& piece) {
  if (gpu_ == nullptr || piece.pin || piece.offset + piece.bytes > pin_limit_) return;
  try {
    piece.pin = gpu_->pin(piece.memory, piece.bytes);
  } catch (const Error& error) {
    log::warning("{} Experts in RAM that is not pinned reach the GPU more slowly.", error.what());
    gpu_ = nullptr;
  }
}

bool HostCache::read_for_pass(int layer, int expert, Urgency urgency) {
  const bool displaces = !cache_.has_empty_slot(layer);
  if (displaces && displaced_ >= std::max(cache_.slot_count() / kSlotsPerDisplaced, kLeastDisplaced)) return false;
  if (!start_reading(layer, expert, urgency)) return false;
  displaced_ += displaces ? 1 : 0;
  for (const Extent& extent : layers_[layer].extents) bytes_read_ += extent.bytes;
  return true;
}

bool HostCache::start_reading(int layer, int expert, Urgency urgency) {
  const std::optional<int> slot = cache_.admit(layer, expert);
  if (!slot) return false;
  try {
    cancel_reading(*slot);
    std::vector<platform::DiskRead> reads;
    for (const Extent& extent : layers_[layer].extents) {
      reads.push_back({&disk_.open(*extent.file), extent.offset + expert * extent.stride,
                       std::span(address(*slot) + extent.place, extent.bytes)});
    }
    slots_[*slot].reading = disk_.start(reads, urgency);
  } catch (...) {
    cache_.evict(*slot);
    throw;
  }
  return true;
}

void HostCache::finish_reading(int slot) {
  try {
    disk_.finish(std::exchange(slots_[slot].reading, nullptr));
  } catch (...) {
    // Whatever else is on its way may have failed too, which must not fail a later request.
    cache_.evict(slot);
    for (int other = cache_.slot_count(); other-- > 0;) {
      if (!slots_[other].reading) continue;
      cancel_reading(other);
      cache_.evict(other);
    }
    throw;
  }
}

void HostCache::cancel_reading(int slot) {
  if (slots_[slot].reading) disk_.cancel(std::exchange(slots_[slot].reading, nullptr));
}

}  // namespace moraine::experts
