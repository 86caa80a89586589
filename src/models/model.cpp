#include "models/model.h"

#include "compute/routines/routine.h"
#include "models/architectures.h"
#include "quant/convert.h"

namespace moraine::models {

Layout Model::describe(const gguf::Reader& file, compute::KvType kv_type) {
  // First, because a foreign architecture need not have the keys that a loader reads.
  find_architecture(Keys(file.metadata()).architecture());
  Loader loader(file, kv_type);
  const Model without_weights(loader);
  return loader.take_layout();
}

Model::Model(const gguf::Reader& file, compute::KvType kv_type, std::span<const Seat> seats,
             const Loader::OnRead& on_read)
    : Model(Loader(file, kv_type, seats, on_read)) {}

Model::Model(Loader& loader)
    : architecture_(find_architecture(loader.keys().architecture())(loader)), scales_(architecture_->scales()) {
  const int width = loader.width();
  const int vocabulary = loader.vocabulary();
  const gguf::Tensor& table = loader.claim("token_embd.weight", {width, vocabulary});
  embedding_ = {loader.host_copy(table), table.type, width, vocabulary};
  head_ = loader.matrix(loader.has("output.weight") ? "output.weight" : table.name, width, vocabulary);
  loader.require_all_used();
  memory_ = loader.take_memory();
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

void Model::announce(Layers layers, const Announcement& tokens) const {
  for (int index = layers.first; index < layers.first + layers.count; ++index) architecture_->announce(tokens, index);
}

void Model::run_layers(compute::Device& device, experts::Store& store, Layers layers, const compute::Batch& batch,
                       compute::Rows residual, int wanted_rows) const {
  const compute::Scratch::Scope scope(device.scratch());
  const Pass pass{device, store, batch, embedding_.in, residual, {residual, scales_.branch, true}, wanted_rows};
  for (int index = layers.first; index < layers.first + layers.count; ++index) architecture_->layer(pass, index);
}

void Model::run_head(compute::Device& device, experts::Store& store, compute::Rows residual,
                     compute::Rows logits) const {
  const compute::Scratch::Scope scope(device.scratch());
  const Pass pass{device, store, {.count = residual.count}, embedding_.in, residual};
  pass.project(architecture_->conclude(pass), {{head_, {logits, scales_.logits}}});
  if (scales_.logit_cap != 0) device.run(compute::Cap{logits, scales_.logit_cap});
}

void Model::commit(compute::Device& device, Layers layers, const compute::Batch& batch) const {
  for (int index = layers.first; index < layers.first + layers.count; ++index)
    architecture_->commit(device, batch, index);
}

}  // namespace moraine::models
