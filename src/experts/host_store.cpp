#include "experts/host_store.h"

#include <utility>

#include "experts/lookahead.h"

namespace moraine::experts {

void HostStore::request(int layer, const compute::Batch& batch, const compute::ExpertWork& work) {
  order_.resize(work.selected.count());
  demand_.group({work.selected.experts, order_.size()}, host_cache_.layers()[layer].count, order_.data());
  host_cache_.begin(layer, demand_);
  queue_.begin(layer);
  missing_.clear();
  for (const Use& use : demand_.uses()) {
    if (host_cache_.hold_hit(layer, use.expert)) {
      queue_.add(use);
      counters_.cpu += use.count;
    } else {
      missing_.push_back(use);
      counters_.disk += use.count;
    }
  }
  queue_.add_missing(missing_);
  host_cache_.note(layer, demand_, batch.count, batch.is_prompt);
  variety_.note(layer, demand_);
  if (batch.is_prompt || !reads_ahead(layer)) return;
  const compute::SelectedExperts guessed = guess_experts(cpu_, host_cache_.layers()[layer + 1], work.input);
  host_cache_.read_ahead(layer + 1, {guessed.experts, static_cast<size_t>(guessed.count())}, false);
}

compute::Mixture HostStore::collect(int layer, const compute::Batch& batch, const compute::ExpertWork& work) {
  queue_.run(work, order_.data());
  if (batch.is_prompt && reads_ahead(layer)) {
    host_cache_.release();
    host_cache_.read_ahead(layer + 1, host_cache_.guess_for_prompt(layer + 1, batch.count), true);
  }
  return {work.selected, work.outputs};
}

bool HostStore::reads_ahead(int layer) const {
  return looks_ahead(host_cache_.layers(), layer) && !host_cache_.has_room_for_all();
}

Counters HostStore::take_counters(uint64_t /*rows*/) {
  counters_.disk_bytes = host_cache_.take_bytes_read();
  counters_.distinct = variety_.take_count();
  return std::exchange(counters_, {});
}

}  // namespace moraine::experts
