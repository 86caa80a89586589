#include "models/drafters/streams_head.h"

#include <string>

#include "models/blocks/attention.h"
#include "models/blocks/experts.h"
#include "models/drafters/mtp_input.h"
#include "models/flash_next/gated_streams.h"

namespace moraine::models {
namespace {

/// Older files call it as the model calls its own.
std::string last_gate_of(const Loader& loader) {
  const std::string prefix = in_layer(loader.layers(), "nextn.hc_head_");
  return loader.has(prefix + "norm.weight") ? prefix : "output_hc_";
}

/// An attention layer on gated streams. A state is all streams, before the last gate reads them. It attends to all
/// positions and leaves its indexer unused, as some published heads are meant to.
class StreamsHead final : public DraftHead {
 public:
  StreamsHead(Loader& loader, const compute::Matrix& embedding)
      : experts_(loader, loader.layers(), {.shared_expert = true}),
        input_(loader, embedding, loader.row_width()),
        attention_(loader, loader.layers(), {.gated = true, .head_norms = true}),
        attention_gate_(loader, in_layer(loader.layers(), "hc_attn_")),
        expert_gate_(loader, in_layer(loader.layers(), "hc_ffn_")),
        last_gate_(loader, last_gate_of(loader), StreamGate::Use::kRead) {}

  void announce(std::span<const Recent> rows) override { input_.announce(rows); }

  void follow(const Pass& pass, compute::Operand /*tapped*/) const override {
    const Pass own = input_.enter(pass, pass.residual);
    attention_.store(own, attention_gate_.read(own));
    input_.keep(pass, pass.residual);
  }

  compute::Operand draft(const Pass& pass) const override {
    const Pass own = input_.enter(pass);
    const compute::Rows strengths = own.rows(own.residual.width / own.width);
    const compute::Rows result = own.rows(own.width);
    attention_.add(own.into(result), attention_gate_.read(own, strengths));
    experts_.add(own.into(result), expert_gate_.read(own, strengths, result));
    StreamGate::write(own, strengths, result);
    input_.keep(own, own.residual);
    return last_gate_.read(own);
  }

 private:
  ExpertBlock experts_;
  MtpInput input_;
  AttentionBlock attention_;
  StreamGate attention_gate_, expert_gate_, last_gate_;
};

}  // namespace

std::unique_ptr<DraftHead> load_streams_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) {
  turn_to_mtp_head(loader, file);
  const int streams = loader.row_width() / loader.width();
  if (stream_count(loader) != streams) fail("It has {} residual streams, not {}.", stream_count(loader), streams);
  return std::make_unique<StreamsHead>(loader, embedding);
}

}  // namespace moraine::models
