#include "models/glm/feed_forward.h"
#include "models/transformer.h"

namespace moraine::models::glm {
namespace {

std::unique_ptr<Architecture> load(Loader& loader) {
  const AttentionStyle style{.has_biases = loader.has("blk.0.attn_q.bias") || loader.has("blk.0.attn_qkv.bias"),
                             .head_norms = loader.has("blk.0.attn_q_norm.weight")};
  return std::make_unique<Transformer<FeedForward>>(loader, style, Scales{}, "post_attention_norm.weight");
}

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"glm4moe", load}}; }

}  // namespace moraine::models::glm
