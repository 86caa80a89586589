#include "standin/shards.h"

#include <vector>

#include "base/error.h"

namespace moraine::standin {

void divide(std::span<gguf::Tensor> tensors, const Shards& shards) {
  std::vector<gguf::Tensor*> rest;
  for (gguf::Tensor& tensor : tensors) {
    if (shards.table_apart && tensor.name == kTableName) {
      tensor.shard = shards.last + 1;
    } else if (shards.dense_apart && !tensor.name.ends_with("_exps.weight")) {
      tensor.shard = shards.last + 2;
    } else {
      rest.push_back(&tensor);
    }
  }
  const size_t count = shards.last - shards.first + 1;
  for (size_t i = 0; i < rest.size(); ++i) rest[i]->shard = shards.first + static_cast<int>(i * count / rest.size());
}

void deal(std::span<gguf::Tensor> tensors, int shards) {
  if (shards < 1 || shards > std::ssize(tensors)) {
    fail<UsageError>("This stand-in can have 1 to {} shards, not {}.", tensors.size(), shards);
  }
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].shard = static_cast<int>(i % shards);
}

}  // namespace moraine::standin
