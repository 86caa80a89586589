#include "experts/resident_store.h"

#include <algorithm>
#include <utility>

#include "base/units.h"

namespace moraine::experts {

ResidentStore::ResidentStore(compute::Device& gpu, compute::Cpu& cpu, std::vector<Layer> layers,
                             const Progress& progress)
    : gpu_(gpu), layers_(std::move(layers)) {
  if (layers_.empty()) return;
  size_t staging_bytes = std::min<size_t>(64 * kMiB, total_bytes(layers_));
  for (const Layer& layer : layers_) staging_bytes = std::max(staging_bytes, layer.shape.bytes);
  const compute::Buffer staging = gpu.allocate_host(staging_bytes);

  uint64_t done = 0;
  for (const Layer& layer : layers_) {
    std::byte* const memory = memory_.emplace_back(gpu.allocate(layer.bytes(), compute::Lifetime::kModel)).get();
    const auto at_once = static_cast<int>(staging_bytes / layer.shape.bytes);
    for (int first = 0; first < layer.count; first += at_once) {
      const int count = std::min(at_once, layer.count - first);
      cpu.parallel_for(count, [&](int index) { layer.read(first + index, staging.get() + layer.shape.bytes * index); });
      gpu.upload(memory + layer.shape.bytes * first, staging.get(), layer.shape.bytes * count);
    }
    done += layer.bytes();
    if (progress) progress(done, total_bytes(layers_));
  }
}

void ResidentStore::request(int layer, const compute::Batch& /*batch*/, const compute::ExpertWork& work) {
  gpu_.apply_experts(work, memory_[layer].get(), layers_[layer].count);
}

compute::Mixture ResidentStore::collect(int /*layer*/, const compute::Batch& /*batch*/,
                                        const compute::ExpertWork& work) {
  return {work.selected, work.outputs};
}

Counters ResidentStore::take_counters(uint64_t rows) {
  Counters counters;
  for (const Layer& layer : layers_) counters.vram += layer.drafts ? 0 : rows * layer.used * layer.passes;
  return counters;
}

void ResidentStore::add_to(Survey& survey) const {
  for (const Layer& layer : layers_) survey.layers.push_back({std::vector(layer.count, Tier::kVram)});
  survey.vram_bytes += total_bytes(layers_);
}

}  // namespace moraine::experts
