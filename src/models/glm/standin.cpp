#include "standin/blocks.h"
#include "standin/families.h"

namespace moraine::standin::glm {
namespace {

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.begin(chat_ml_vocabulary(shape.vocabulary));
  layout.key("attention.layer_norm_rms_epsilon", 1e-5F);
  layout.key("rope.dimension_count", shape.attention.head / 2);
  layout.key("leading_dense_block_count", uint32_t{1});
  layout.key("expert_shared_count", uint32_t{1});
  layout.key("expert_weights_norm", true);

  layout.norm("output_norm", shape.width);
  layout.for_each_layer([&](uint32_t index) {
    layout.norm("attn_norm", shape.width);
    layout.norm("post_attention_norm", shape.width);
    add_attention(layout, false);
    add_attention_biases(layout);
    if (index == 0) {
      add_feed_forward(layout, "", shape.feed_forward, layout.branch_gain());
    } else {
      add_experts(layout);
      layout.floats("exp_probs_b.bias", {shape.experts.count}, 0, 0.02F);
      add_feed_forward(layout, "_shexp", shape.experts.width, layout.branch_gain());
    }
  });
}

}  // namespace

std::vector<StandIn> standins() {
  return {{.name = "glm-4.5-air",
           .full = {"glm4moe", 131072, 1e6, 151552, 46, 4096, 10944, {96, 8, 128}, {128, 8, 1408}},
           .tiny = {"glm4moe", 131072, 1e6, 1000, 3, 512, 704, {12, 1, 128}, {22, 3, 384}},
           .lay_out = lay_out,
           .fewest_layers = 2}};
}

}  // namespace moraine::standin::glm
