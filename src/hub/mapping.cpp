#include "hub/mapping.h"

#include <fmt/format.h>

#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace moraine::hub {
namespace {

std::vector<uint64_t> squeezed(std::vector<uint64_t> dims) {
  std::erase(dims, 1);
  return dims;
}

std::string torch_shape(const std::vector<uint64_t>& dims) {
  return fmt::format("({})", fmt::join(dims.rbegin(), dims.rend(), ", "));
}

bool is_of_tower(const std::string& name) {
  return name.starts_with("model.visual.") || name.starts_with("model.vision_") || name.starts_with("model.connector.");
}

/// A draft head, a vision tower and a cached table: the logits for text depend on none of them.
bool is_dispensable(const std::string& name) {
  return name.starts_with("mtp.") || is_of_tower(name) || name.ends_with(".inv_freq");
}

}  // namespace

TensorRecipe& TensorRecipe::add_rows(const StoredTensor& source, uint64_t first, uint64_t count) {
  runs.push_back({&source, first * dims[0], count * dims[0]});
  return *this;
}

Mapping::Mapping(const Checkpoint& checkpoint, std::string architecture)
    : checkpoint_(checkpoint), architecture_(std::move(architecture)) {
  metadata.set("general.architecture", architecture_);
}

void Mapping::set(const std::string& key, gguf::Value value) {
  metadata.set(architecture_ + "." + key, std::move(value));
}

const StoredTensor& Mapping::stored(const std::string& source) const {
  if (!has(source)) fail("The weights lack the tensor {}. Do they belong with this config.json?", source);
  return checkpoint_.tensors().at(source);
}

uint64_t Mapping::rows_of(const std::string& source) const {
  const std::vector<uint64_t>& dims = stored(source).dims;
  return dims.size() > 1 ? dims[1] : 1;
}

const StoredTensor& Mapping::take(const std::string& source, const std::vector<uint64_t>& dims) {
  const StoredTensor& tensor = stored(source);
  if (squeezed(tensor.dims) != squeezed(dims)) {
    fail("Tensor {} has the shape {}, but config.json implies {}.", source, torch_shape(tensor.dims),
         torch_shape(dims));
  }
  taken_.insert(source);
  return tensor;
}

const StoredTensor& Mapping::take_values(const std::string& source, uint64_t count) {
  const std::vector<uint64_t>& dims = stored(source).dims;
  const bool fits = std::accumulate(dims.begin(), dims.end(), uint64_t{1}, std::multiplies()) == count;
  return take(source, fits ? dims : std::vector{count});
}

const std::vector<uint64_t>& Mapping::take_integers(const std::string& source, uint64_t count) {
  const auto found = checkpoint_.integers().find(source);
  if (found == checkpoint_.integers().end() || found->second.size() != count) {
    fail("The weights lack the {} integers of {}. Do they belong with this config.json?", count, source);
  }
  taken_.insert(source);
  return found->second;
}

TensorRecipe& Mapping::add(std::string name, std::vector<uint64_t> dims) {
  return recipes.emplace_back(TensorRecipe{std::move(name), std::move(dims)});
}

TensorRecipe& Mapping::copy(std::string name, const std::string& source, const std::vector<uint64_t>& dims) {
  uint64_t rows = 1;
  for (size_t axis = 1; axis < dims.size(); ++axis) rows *= dims[axis];
  return add(std::move(name), dims).add_rows(take(source, dims), 0, rows);
}

void Mapping::leave_out(std::string_view prefix) {
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (name.starts_with(prefix)) taken_.insert(name);
  }
}

void Mapping::check_all_taken() const {
  const auto check = [&](const std::string& name) {
    if (!is_dispensable(name)) check_taken(name);
  };
  for (const auto& [name, tensor] : checkpoint_.tensors()) check(name);
  for (const auto& [name, values] : checkpoint_.integers()) check(name);
}

void Mapping::check_tower_taken() const {
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (is_of_tower(name) && !name.ends_with(".inv_freq")) check_taken(name);
  }
}

void Mapping::check_taken(const std::string& name) const {
  if (taken_.contains(name)) return;
  fail("The model cannot be converted: the {} architecture has no place for its tensor {}.", architecture_, name);
}

}  // namespace moraine::hub
