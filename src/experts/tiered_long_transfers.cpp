// The tiered store in a step whose experts take long to cross. The driver copies them, and the GPU's orders wait.

#include <algorithm>
#include <utility>

#include "experts/tiered_store.h"

namespace moraine::experts {

/// Whether one expert takes longer to cross than a mixer takes. A guess is then still on its way when its layer begins,
/// and a layer has too few misses to keep both the link and the CPU busy. The disk would outweigh either.
bool TieredStore::has_long_transfers(int index) const {
  constexpr double kLongSeconds = 200e-6;
  const auto bytes = static_cast<double>(host_cache_.layers()[index].shape.bytes);
  return bytes * splitter_.rates().link > kLongSeconds && host_cache_.has_room_for_all();
}

/// Pieces cross a little more slowly than a whole expert, which only a CPU that is faster than PCIe makes up for. The
/// rest of a split expert arrives after its layer, so the next layer must be one that waits for it.
bool TieredStore::splits_rows(int index) const {
  const std::vector<Layer>& layers = host_cache_.layers();
  return splitter_.rates().cpu < splitter_.rates().link && looks_ahead(layers, index) && has_long_transfers(index) &&
         has_long_transfers(index + 1) && RowSplitter::suits(layers[index].shape);
}

/// `source` is pinned.
void TieredStore::start_step_transfer(int slot, ExpertId id, const std::byte* source) {
  if (!splits_rows(id.layer)) return start_transfer(slot, id, source);
  const compute::ExpertShape& shape = host_cache_.layers()[id.layer].shape;
  for (const compute::Copy& piece : RowSplitter::pieces(shape, {address(slot), source, shape.bytes}))
    start_piece(piece, true);
  last_in_pieces_ = id;
}

/// Holds the orders back until this layer's long transfers have arrived. Meanwhile the CPU computes its misses and
/// then rows of the last transfer, and the next layer's guesses queue up behind.
void TieredStore::bridge_transfers() {
  constexpr double kShortWait = 0.25;  // In experts. The GPU's hits should not wait for the CPU in place of that.
  const double queued = queued_experts(layer_);
  const uint64_t before = counters_.prefetched_bytes;
  const std::optional<ExpertId> last = std::exchange(last_in_pieces_, {});
  keep_guesses();
  if (ordered_bytes_ == 0) prefetch_guesses(allowance(std::max(cpu_time_ - queued, 0.0)));
  if (queued > kShortWait) compute_on_cpu();
  const size_t later_bytes = counters_.prefetched_bytes - before;
  // A kernel that fetches an expert may have been given the slot of a wrong guess.
  const bool may_spare = last && ordered_bytes_ == 0;
  gpu_.drain_prefetches(later_bytes + (may_spare ? spare_last_transfer(*last, later_bytes) : 0));
}

/// Returns how many of the transfer's last bytes the layer can do without.
size_t TieredStore::spare_last_transfer(ExpertId id, size_t later_bytes) {
  const auto use = std::ranges::find(demand_.uses(), id.expert, &Use::expert);
  if (use == demand_.uses().end()) return layer().shape.bytes;  // A wrong guess.
  if (!for_cpu_.is_empty()) return 0;
  const RowSplitter::Share share =
      row_splitter_.compute(mailbox_.work(layer(), rows_), *use, orders_.order, host_cache_.weights(layer_, id.expert),
                            later_bytes, mailbox_.products());
  std::ranges::find(orders_.jobs, use->first, &compute::ExpertJob::first)->cpu_rows = share.rows;
  if (share.rows > 0) counters_.split += use->count;
  return share.bytes;
}

}  // namespace moraine::experts
