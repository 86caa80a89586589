#include "models/matrix_scales.h"

#include "base/error.h"
#include "quant/convert.h"

namespace moraine::models {

void require_kernels(const gguf::Tensor& weights, quant::Type type) {
  if (!quant::is_table_only(type)) return;
  fail("{} has the type {}, which Moraine cannot multiply by. Choose another quantisation of the model.", weights.name,
       quant::info(type).name);
}

std::vector<float> matrix_scales(Loader& loader, const gguf::Tensor& weights, int count) {
  const std::string stem = weights.name.substr(0, weights.name.rfind('.'));
  const auto claim = [&](const std::string& name) -> const gguf::Tensor& {
    return loader.claim(name, {loader.file().tensor(name).values() == 1 ? 1 : count});
  };
  // It is for engines that round activations to four bits.
  if (loader.has(stem + ".input_scale")) claim(stem + ".input_scale");

  std::vector<float> scales = {1};
  // Gemma's router has a tensor of this name that scales its input instead.
  const gguf::Tensor* given = loader.file().find(stem + ".scale");
  if (given != nullptr && (count > 1 || given->values() != weights.dim(0))) {
    const gguf::Tensor& tensor = claim(stem + ".scale");
    scales.resize(tensor.values());
    quant::decode(tensor.type, loader.file().read(tensor).data(), scales);
  }
  const float for_all = scales[0];
  scales.resize(count, for_all);
  return scales;
}

}  // namespace moraine::models
