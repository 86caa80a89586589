#include "models/model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/routines/routine.h"
#include "models/architectures.h"
#include "models/drafters/draft_head.h"
#include "models/rehearsal.h"
#include "models/unsupported.h"
#include "quant/convert.h"

namespace moraine::models {
namespace {

/// On the device.
std::span<const int> load_banned_tokens(Loader& loader) {
  constexpr std::string_view kKey = "tokenizer.ggml.suppress_tokens";
  const auto tokens = loader.file().metadata().get(kKey, std::vector<int>());
  if (tokens.empty()) return {};
  for (const int token : tokens) {
    if (token < 0 || token >= loader.vocabulary()) fail("{} names the token {}, which does not exist.", kKey, token);
  }
  return {loader.upload_as(std::span(tokens)), tokens.size()};
}

}  // namespace

void normalise_embedding(std::span<float> row, float epsilon) {
  const double squares = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0);
  const auto inverse = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(row.size()) + epsilon));
  for (float& value : row) value *= inverse;
}

std::unique_ptr<DraftHead> Architecture::load_draft_head(Loader& /*loader*/, const gguf::Reader& /*file*/,
                                                         const compute::Matrix& /*embedding*/) const {
  return nullptr;
}

Layout Model::describe(const gguf::Reader& file, compute::KvType kv_type, const gguf::Reader* drafter) {
  // First, because a foreign architecture need not have the keys that a loader reads.
  find_architecture(Keys(file.metadata()).architecture());
  refuse_unsupported(file);
  Loader loader(file, kv_type);
  const std::shared_ptr<const Model> without_weights(new Model(loader, drafter));
  Layout layout = loader.take_layout();
  layout.without_weights = without_weights;
  layout.embeds = without_weights->embeds_;
  // Its inputs take turns at one KV cache, which recurrent state does not allow.
  if (layout.embeds && layout.is_recurrent()) loader.keys().refuse("pooling_type", "pooling in a recurrent model");
  layout.is_exact = kv_type == compute::KvType::F32;
  if (const DraftHead* head = without_weights->draft_head_.get()) {
    layout.draft_block = head->block();
    if (!head->taps().empty()) layout.first_tap = std::ranges::min(head->taps());
  }
  layout.row_bytes = estimate_row_scratch(layout);
  return layout;
}

Model::Model(const gguf::Reader& file, compute::KvType kv_type, const gguf::Reader* drafter,
             std::span<const DeviceLayers> device_map, const Loader::OnRead& on_read)
    : Model(Loader(file, kv_type, device_map, on_read), drafter) {}

Model::Model(Loader& loader, const gguf::Reader* drafter)
    : architecture_(find_architecture(loader.keys().architecture()).load(loader)),
      scales_(architecture_->scales()),
      layer_count_(loader.layers()),
      embeds_(loader.keys().pools_last_token()) {
  const int width = loader.width();
  const int vocabulary = loader.vocabulary();
  embedding_ = loader.embedding(drafter != nullptr);
  if (!embeds_) {
    head_ = loader.output_matrix(loader.has("output.weight") ? "output.weight" : "token_embd.weight");
    banned_ = load_banned_tokens(loader);
  } else if (loader.has("output.weight")) {
    loader.claim("output.weight", {width, vocabulary});
  }
  loader.require_all_used();
  if (drafter != nullptr) load_draft_head(loader, *drafter);
  expert_layers_ = loader.expert_layers();
  memory_ = loader.take_memory();
}

Model::~Model() = default;

/// A head's file may have copies of the model's embedding and output matrix. They are not worth their memory.
void Model::load_draft_head(Loader& loader, const gguf::Reader& drafter) {
  const KnownArchitecture known = find_architecture(loader.keys().architecture());
  if (known.has_draft_head) draft_head_ = architecture_->load_draft_head(loader, drafter, embedding_);
  if (!draft_head_) fail<ForeignHead>("Moraine's {} has no draft head.", known.name);
  const std::string own_output = in_layer(layer_count_, "nextn.shared_head_head.weight");
  draft_output_ = loader.has(own_output) ? loader.matrix(own_output, head_.in, head_.out) : head_;
}

void Model::embed(int token, std::span<float> row) const {
  const size_t row_bytes = quant::size_of(embedding_.type, embedding_.in);
  const std::span<float> embedding = row.first(embedding_.in);
  quant::decode(embedding_.type, embedding_.data + token * row_bytes, embedding);
  if (scales_.embedding != 1) {
    for (float& value : embedding) value *= scales_.embedding;
  }
  architecture_->begin(row);
}

void Model::embed(const float* image_row, std::span<float> row) const {
  std::copy_n(image_row, embedding_.in, row.begin());
  architecture_->begin(row);
}

void Model::announce(Layers layers, const Announcement& tokens) const {
  for (int index = layers.first; index < layers.first + layers.count; ++index) architecture_->announce(tokens, index);
  if (leads_to_draft_head(layers)) draft_head_->announce(tokens.rows);
}

void Model::announce_draft(std::span<const Recent> rows) const {
  if (!draft_head_) fail("No draft head is loaded.");
  draft_head_->announce(rows);
}

void Model::run_layers(compute::Device& device, experts::Store& store, Layers layers, const compute::Batch& batch,
                       compute::Rows residual, int wanted_rows, std::span<const Snapshot> snapshots,
                       std::span<const SequenceRows> sequences) const {
  const compute::Scratch::Scope scope(device.scratch());
  const Pass pass{device,        store,    batch,
                  embedding_.in, residual, {residual, scales_.branch, true},
                  wanted_rows,   layers,   device.scratch().rows(batch.count, architecture_->carried_width()),
                  snapshots,     sequences};
  const std::span<const int> taps = leads_to_draft_head(layers) ? draft_head_->taps() : std::span<const int>();
  const int tap_count = static_cast<int>(taps.size());
  const compute::Operand tapped = taps.empty() ? compute::Operand{} : pass.operand(tap_count * pass.width);
  for (int index = layers.first; index < layers.first + layers.count; ++index) {
    for (int tap = 0; tap < tap_count; ++tap) {
      if (taps[tap] == index) draft_head_->tap(pass, tapped, tap * pass.width);
    }
    architecture_->layer(pass, index);
  }
  if (leads_to_draft_head(layers)) draft_head_->follow(pass, tapped);
}

void Model::run_head(compute::Device& device, experts::Store& store, compute::Rows residual, compute::Rows logits,
                     float* copy) const {
  const compute::Scratch::Scope scope(device.scratch());
  Pass pass{device, store, {.count = residual.count}, embedding_.in, residual};
  if (embeds_) {
    pass.normalised.values = logits;
    architecture_->conclude(pass);
    return;
  }
  pass.project(architecture_->conclude(pass), {{head_, {.rows = logits, .scale = scales_.logits, .copy = copy}}});
  if (scales_.logit_cap != 0) device.run(compute::Cap{logits, scales_.logit_cap});
  if (!banned_.empty()) device.run(compute::Ban{logits, banned_.data(), static_cast<int>(banned_.size())});
}

void Model::draft(compute::Device& device, experts::Store& store, const compute::Batch& batch,
                  compute::Rows logits) const {
  const compute::Scratch::Scope scope(device.scratch());
  const Pass pass{device, store, batch, embedding_.in};
  compute::Matrix output = draft_output_;
  output.out = logits.width;
  pass.project(draft_head_->draft(pass), {{output, {logits}}});
  draft_head_->refine(pass, logits);
}

void Model::commit(compute::Device& device, Layers layers, const compute::Batch& batch) const {
  for (int index = layers.first; index < layers.first + layers.count; ++index)
    architecture_->commit(device, batch, index);
}

}  // namespace moraine::models
