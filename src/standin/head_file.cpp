#include "standin/head_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/portable.h"
#include "base/units.h"
#include "gguf/names.h"
#include "gguf/writer.h"
#include "platform/parallel.h"
#include "quant/convert.h"
#include "standin/noise.h"

namespace moraine::standin {
namespace {

constexpr uint64_t kPieceBytes = 8 * kMiB;
/// A wrong draft is a token so far ahead. It has the topic of the right one, and so a part of its experts.
constexpr uint64_t kMiss = 40;

std::string architecture_of(const gguf::Metadata& metadata) {
  return metadata.get<std::string>("general.architecture");
}

}  // namespace

HeadFile::HeadFile(const gguf::Reader& model_file, double acceptance)
    : model(model_file),
      width(model.tensor("token_embd.weight").dim(0)),
      vocabulary(model.tensor("token_embd.weight").rows()),
      metadata(model.metadata()),
      acceptance_(acceptance) {
  for (const char* name : {"split.no", "split.count", "split.tensors.count"}) metadata.erase(name);
}

std::string HeadFile::key(std::string_view name) const {
  return fmt::format("{}.{}", architecture_of(model.metadata()), name);
}

void HeadFile::rename(const std::string& architecture) {
  metadata.set("general.architecture", architecture);
  const std::string prefix = key("");
  for (const auto& [name, value] : model.metadata().entries()) {
    if (!name.starts_with(prefix)) continue;
    metadata.erase(name);
    set(name.substr(prefix.size()), value);
  }
}

void HeadFile::set(std::string_view name, gguf::Value value) {
  metadata.set(fmt::format("{}.{}", architecture_of(metadata), name), std::move(value));
}

uint64_t HeadFile::perceived(uint64_t token) const {
  const bool is_right = static_cast<double>(Random(0).branch(token).bits() >> 11) < acceptance_ * 0x1p53;
  return (token + (is_right ? 0 : kMiss)) % vocabulary;
}

void HeadFile::add(const std::string& name, quant::Type type, Layout::Dims dims, Fill fill) {
  tensors_.push_back({name, type, std::move(dims)});
  fills_.push_back(std::move(fill));
}

void HeadFile::add_rows(const std::string& name, quant::Type type, const Layout::Dims& dims, Row row) {
  add(name, type, dims, [type, columns = dims[0], row = std::move(row)](uint64_t index, std::span<std::byte> rows) {
    for (; !rows.empty(); rows = rows.subspan(quant::size_of(type, columns))) {
      std::vector<float> values(columns);
      row(index++, values);
      quant::encode(type, values, rows.data());
    }
  });
}

void HeadFile::add_constants(const std::string& name, uint64_t count, float value) {
  add_rows(name, quant::Type::F32, {count},
           [value](uint64_t /*index*/, std::span<float> values) { std::ranges::fill(values, value); });
}

void HeadFile::add_noise(const std::string& name, quant::Type type, const Layout::Dims& dims) {
  const Noise noise(type, 0, 1 / std::sqrt(static_cast<float>(dims[0])));
  add(name, type, dims, [noise, random = Random(tensors_.size())](uint64_t first, std::span<std::byte> rows) {
    noise.fill(rows, random.branch(first));
  });
}

void HeadFile::copy(const std::string& name, const gguf::Tensor& source, const Layout::Dims& dims) {
  add(name, source.type, dims.empty() ? source.dims : dims,
      [&file = model, &source](uint64_t first, std::span<std::byte> rows) {
        file.read(source, first * source.row_bytes(), rows);
      });
}

std::filesystem::path HeadFile::write(std::string_view kind) const {
  const std::string name = fmt::format("{}-{}.gguf", kind, gguf::model_name(model.path().filename().string()));
  gguf::Writer writer(model.path().parent_path() / name, metadata, tensors_);
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const gguf::Tensor& tensor = writer.tensors()[index];
    const uint64_t piece = std::max<uint64_t>(kPieceBytes / tensor.row_bytes(), 1);
    platform::run_jobs(ceil_div(tensor.rows(), piece), [&](size_t job) {
      const uint64_t first = job * piece;
      std::vector<std::byte> bytes(std::min(piece, tensor.rows() - first) * tensor.row_bytes());
      fills_[index](first, bytes);
      writer.write(tensor, first * tensor.row_bytes(), bytes);
    });
  }
  return writer.finish();
}

}  // namespace moraine::standin
