#include "models/blocks/dense.h"
#include "models/blocks/experts.h"
#include "models/qwen/hybrid.h"
#include "models/transformer.h"

namespace moraine::models::qwen {
namespace {

std::unique_ptr<Architecture> load_qwen2(Loader& loader) {
  return std::make_unique<Transformer<DenseBlock>>(loader, AttentionStyle{.has_biases = true});
}

template <class FeedForward>
std::unique_ptr<Architecture> load_qwen3(Loader& loader) {
  return std::make_unique<Transformer<FeedForward>>(loader, AttentionStyle{.head_norms = true});
}

std::unique_ptr<Architecture> load_qwen3next(Loader& loader) {
  return std::make_unique<Hybrid<ExpertsWithShared>>(loader, DeltaNetStyle{});
}

template <class FeedForward>
std::unique_ptr<Architecture> load_qwen35(Loader& loader) {
  return std::make_unique<Hybrid<FeedForward>>(loader, DeltaNetStyle{.tiled_heads = true});
}

}  // namespace

std::vector<KnownArchitecture> architectures() {
  return {{"qwen2", load_qwen2},
          {"qwen3", load_qwen3<DenseBlock>},
          {"qwen3moe", load_qwen3<ExpertBlock>},
          {"qwen3next", load_qwen3next, kHasDraftHead},
          {"qwen35", load_qwen35<DenseBlock>, kHasDraftHead},
          {"qwen35moe", load_qwen35<ExpertsWithShared>, kHasDraftHead}};
}

}  // namespace moraine::models::qwen
