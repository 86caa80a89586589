#include "models/table.h"

#include <algorithm>
#include <utility>

#include "base/portable.h"
#include "platform/parallel.h"
#include "quant/convert.h"

namespace moraine::models {
namespace {

/// So many reads are under way at once for each thread. A step of a few rows has no more than the least, and starts no
/// thread.
constexpr size_t kLeastBatchRows = 128;
constexpr size_t kMostBatchRows = 512;

}  // namespace

Table::Table(const gguf::Reader& file, const gguf::Tensor& tensor, float scale)
    : file_(file.shards()[tensor.shard]), tensor_(tensor), scale_(scale), row_bytes_(tensor.row_bytes()) {}

void Table::request(std::vector<uint64_t> rows, std::vector<uint64_t> upcoming) {
  reading_ = {};  // Waits for the reads of a pass that has failed.
  rows_ = std::move(rows);
  bytes_.resize(rows_.size() * row_bytes_);
  if (rows_.size() <= kLeastBatchRows) {
    expect(rows_);
    reading_ = std::async(std::launch::deferred, [this] { read(0, rows_.size()); });
  } else {
    reading_ = std::async(std::launch::async, [this] {
      const size_t batch_rows = std::clamp(rows_.size() / 8, kLeastBatchRows, kMostBatchRows);
      platform::run_jobs(ceil_div(rows_.size(), batch_rows), [&](size_t batch) {
        const size_t first = batch * batch_rows;
        const size_t count = std::min(batch_rows, rows_.size() - first);
        expect(std::span(rows_).subspan(first, count));
        read(first, count);
      });
    });
  }
  if (!upcoming.empty())
    foreseeing_ = std::async(std::launch::async, [this, later = std::move(upcoming)] { expect(later); });
}

void Table::decode(size_t first, std::span<float> to) {
  if (reading_.valid()) reading_.get();
  quant::decode(tensor_.type, bytes_.data() + first * row_bytes_, to);
  for (float& value : to) value *= scale_;
}

void Table::expect(std::span<const uint64_t> rows) const {
  for (const uint64_t row : rows) file_.expect(tensor_.offset + row * row_bytes_, row_bytes_);
}

void Table::read(size_t first, size_t count) {
  for (size_t index = first; index < first + count; ++index)
    file_.read(tensor_.offset + rows_[index] * row_bytes_, std::span(bytes_).subspan(index * row_bytes_, row_bytes_));
}

}  // namespace moraine::models
