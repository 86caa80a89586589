#include "models/drafters/embedder.h"

#include <algorithm>

#include "quant/convert.h"

namespace moraine::models {
namespace {

constexpr int kStagedRows = 256;

}  // namespace

Embedder::Embedder(Loader& loader, const compute::Matrix& models, const std::string& own)
    : table_(loader.has(own) ? loader.host_matrix(own, models.in, models.out) : models),
      staging_(loader.staging_rows(kStagedRows, models.in)) {}

void Embedder::announce(std::span<const Recent> rows) {
  tokens_.resize(rows.size());
  std::ranges::transform(rows, tokens_.begin(), [](const Recent& row) { return row[0]; });
}

void Embedder::mask_block(int mask) { std::fill(tokens_.begin() + 1, tokens_.end(), mask); }

compute::Rows Embedder::bring(const Pass& pass) const {
  const compute::Rows embeddings = pass.rows(table_.in);
  pass.device.bring(embeddings, staging_, [this](int first, compute::Rows rows) {
    const size_t row_bytes = quant::size_of(table_.type, rows.width);
    for (int row = 0; row < rows.count; ++row)
      quant::decode(table_.type, table_.data + tokens_[first + row] * row_bytes, std::span(rows.row(row), rows.width));
  });
  return embeddings;
}

}  // namespace moraine::models
