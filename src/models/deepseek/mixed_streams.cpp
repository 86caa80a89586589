#include "models/deepseek/mixed_streams.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "compute/routines/routine.h"

namespace moraine::models {
namespace {

using compute::kMixedStreams;
using compute::kStreamWeights;

constexpr int kMaxIterations = 1000;

/// A block's weights come from a matrix with few, very long rows, which would leave most of a GPU idle. So it is cut
/// into slices of columns. The weights that follow a row's streams are padded to one more slice.
int slice_width(const Loader& loader) { return std::gcd(loader.width(), 512); }

compute::Matrix load_slices(Loader& loader, const std::string& name) {
  const int slice = slice_width(loader);
  const int columns = kMixedStreams * loader.width();
  const std::vector<float> whole = loader.host_floats(name, {columns, kStreamWeights});
  std::vector<float> sliced;
  for (int first = 0; first < columns; first += slice) {
    for (int row = 0; row < kStreamWeights; ++row)
      std::copy_n(whole.begin() + row * columns + first, slice, std::back_inserter(sliced));
  }
  sliced.resize(sliced.size() + kStreamWeights * slice);
  return {reinterpret_cast<const std::byte*>(loader.upload(sliced)), quant::Type::F32, slice,
          static_cast<int>(sliced.size() / slice)};
}

compute::StreamWeigher load_weigher(Loader& loader, const std::string& prefix) {
  const std::vector<float> scale_of_kind = loader.host_floats(prefix + "_scale.weight", {3});
  std::vector<float> scales(kStreamWeights);
  for (int i = 0; i < kStreamWeights; ++i) scales[i] = scale_of_kind[std::min(i / kMixedStreams, 2)];
  return {.scales = loader.upload(scales),
          .biases = loader.floats(prefix + "_base.weight", {kStreamWeights}),
          .iterations = loader.keys().size("hyper_connection.sinkhorn_iterations", kMaxIterations),
          .epsilon = loader.keys().positive("hyper_connection.epsilon")};
}

}  // namespace

int mixed_row_width(const Loader& loader) {
  const Keys& keys = loader.keys();
  keys.require_multiple("embedding_length", loader.width(), quant::kGroupValues);
  if (const int streams = keys.size("hyper_connection.count", kMaxWidth); streams != kMixedStreams)
    keys.refuse("hyper_connection.count", std::to_string(streams) + " residual streams");
  return kMixedStreams * loader.width() + slice_width(loader);
}

void begin_mixed_row(std::span<float> row, int width) {
  for (int stream = 1; stream < kMixedStreams; ++stream) std::copy_n(row.data(), width, &row[stream * width]);
  const std::span<float> weights = row.subspan(kMixedStreams * width);
  std::ranges::fill(weights, 0.0F);
  weights[0] = 1;
}

compute::Operand read_streams(const Pass& pass, const Norm& norm) {
  pass.device.run(compute::ReadStreams{pass.residual, norm.weight, norm.epsilon, pass.normalised});
  return pass.normalised;
}

void average_streams(const Pass& pass, compute::Operand out, int first) {
  pass.device.run(compute::AverageStreams{pass.residual, pass.width, out, first});
}

Pass some_rows(Pass pass, int first, int count) {
  pass.batch = pass.batch.slice(first, count);
  pass.residual = pass.residual.slice(first, count);
  pass.normalised = pass.normalised.slice(first, count);
  return pass;
}

StreamMixer::StreamMixer(Loader& loader, int layer, const std::string& part, Reading reading)
    : norm_(loader, in_layer(layer, part + "_norm.weight")),
      slices_(load_slices(loader, in_layer(layer, "hc_" + part + "_fn.weight"))),
      weigher_(load_weigher(loader, in_layer(layer, "hc_" + part))),
      reading_(reading) {}

compute::Operand StreamMixer::read(const Pass& pass, compute::StreamWeights* weights) const {
  const bool reads_by_own = reading_ == Reading::kOwn;
  const auto weigh = [&] {
    const auto scope = pass.scope();
    const compute::Rows products = pass.rows(slices_.out);
    pass.device.project_groups({pass.residual}, slices_, products);
    pass.device.run(
        compute::WeighStreams{pass.residual, pass.width, norm_.epsilon, weigher_, products, weights, reads_by_own});
  };
  reads_by_own ? weigh() : pass.device.fork(weigh);
  return read_streams(pass, norm_);
}

void StreamMixer::mix(const Pass& pass, compute::Rows result, const compute::StreamWeights* weights) {
  pass.device.join();
  pass.device.run(compute::MixStreams{result, weights, pass.residual});
}

}  // namespace moraine::models
