#include "models/drafters/mtp_input.h"

#include <string>

#include "base/printable.h"
#include "compute/routines/routine.h"
#include "models/drafters/draft_head.h"

namespace moraine::models {
namespace {

std::string name_of(const Loader& loader, const char* part) {
  return in_layer(loader.layers(), "nextn.") + part + ".weight";
}

}  // namespace

void turn_to_mtp_head(Loader& loader, const gguf::Reader& file) {
  const Keys keys(file.metadata());
  if (keys.architecture() != loader.keys().architecture())
    fail<ForeignHead>("Its architecture is {}, not {}.", printable(keys.architecture()), loader.keys().architecture());
  if (keys.get("nextn_predict_layers", 0) == 0) fail("It has no draft head.");
  const int layers = keys.size("block_count", kMaxWidth) - keys.size("nextn_predict_layers", kMaxWidth);
  if (layers != loader.layers()) fail("Its head comes after {} layers, not after {}.", layers, loader.layers());
  loader.turn_to_draft_head(file);
}

MtpInput::MtpInput(Loader& loader, const compute::Matrix& embedding, int state_width)
    : embedder_(loader, embedding, name_of(loader, "embed_tokens")),
      states_{.width = state_width, .reach = 1},
      epsilon_(loader.epsilon()) {
  const auto name = [&](const char* part) { return name_of(loader, part); };
  const int width = loader.width();
  states_.offset = loader.add_to_recurrent_state(states_.bytes());
  embedding_norm_ = loader.floats(name("enorm"), {width});
  const bool is_flat = loader.file().tensor(name("hnorm")).dim(1) == 1;
  state_norm_ = is_flat ? loader.floats(name("hnorm"), {states_.width})
                        : loader.floats(name("hnorm"), {width, states_.width / width});
  projection_ = loader.matrix(name("eh_proj"), 2 * width, width);
}

Pass MtpInput::enter(const Pass& pass, compute::Rows states) const {
  Pass own{pass.device, pass.store, pass.batch, pass.width, pass.rows(states_.width)};
  own.sequences = pass.sequences;
  const auto scope = pass.scope();
  const compute::Rows embeddings = embedder_.bring(pass);
  // All streams go through one matrix, so each is a row of its own here.
  const int streams = pass.batch.count * (states_.width / pass.width);
  const compute::Operand pairs = pass.device.scratch().operand(streams, projection_.in);
  pass.device.run(
      compute::PairWithPast{pass.batch, embeddings, states, states_, embedding_norm_, state_norm_, epsilon_, pairs});
  pass.project(pairs, {{projection_, {{own.residual.data, streams, pass.width}}}});
  return own;
}

void MtpInput::keep(const Pass& pass, compute::Rows states) const { pass.remember(states, states_); }

}  // namespace moraine::models
