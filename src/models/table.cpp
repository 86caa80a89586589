#include "models/table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/portable.h"
#include "base/stopwatch.h"
#include "compute/routines/routine.h"
#include "platform/parallel.h"

namespace moraine::models {
namespace {

/// So many reads are under way at once for each thread. A step of a few rows has no more than the least, and starts no
/// thread.
constexpr size_t kLeastBatchRows = 128;
constexpr size_t kMostBatchRows = 512;

constexpr int kStagedTokens = 256;
constexpr size_t kPieceBytes = 16;  ///< A step receives whole pieces.

}  // namespace

Table::Table(Loader& loader, const gguf::Tensor& tensor, int token_rows, float scale)
    : file_(loader.file().shards()[tensor.shard]),
      tensor_(tensor),
      token_rows_(token_rows),
      scale_(scale),
      row_bytes_(tensor.row_bytes()),
      staging_(loader.staging_rows(kStagedTokens,
                                   static_cast<int>(round_up(token_rows * row_bytes_, kPieceBytes) / sizeof(float)))) {}

void Table::request(std::vector<uint64_t> rows, std::vector<uint64_t> upcoming) {
  reading_ = {};  // Waits for the reads of a pass that has failed.
  rows_ = std::move(rows);
  bytes_.resize(rows_.size() * row_bytes_);
  if (rows_.size() <= kLeastBatchRows) {
    expect(rows_);
    reading_ = std::async(std::launch::deferred, [this] {
      for (size_t index = 0; index < rows_.size(); ++index) read(index);
    });
  } else {
    reading_ = std::async(std::launch::async, [this] {
      const size_t batch_rows = std::clamp(rows_.size() / 8, kLeastBatchRows, kMostBatchRows);
      platform::run_jobs(ceil_div(rows_.size(), batch_rows), [&](size_t batch) {
        read_batch(batch * batch_rows, std::min((batch + 1) * batch_rows, rows_.size()));
      });
    });
  }
  if (!upcoming.empty())
    foreseeing_ = std::async(std::launch::async, [this, later = std::move(upcoming)] { expect(later); });
}

void Table::take(const Pass& pass, compute::Operand out) {
  const compute::Rows stored = pass.rows(staging_.width);
  pass.device.bring(stored, staging_, [this](int first, compute::Rows to) {
    if (reading_.valid()) reading_.get();
    const size_t token_bytes = token_rows_ * row_bytes_;
    for (int row = 0; row < to.count; ++row)
      std::memcpy(to.row(row), &bytes_[(first + row) * token_bytes], token_bytes);
  });
  pass.device.run(compute::DecodeRows{tensor_.type, stored, scale_, out});
}

void Table::expect(std::span<const uint64_t> rows) const {
  for (const uint64_t row : rows) file_.expect(tensor_.offset + row * row_bytes_, row_bytes_);
}

void Table::read(size_t index) {
  file_.read(tensor_.offset + rows_[index] * row_bytes_, std::span(bytes_).subspan(index * row_bytes_, row_bytes_));
}

/// Announcing a cached row takes as long as reading it, so that begins only once a read has gone to the disk.
void Table::read_batch(size_t first, size_t end) {
  constexpr double kDiskSeconds = 20e-6;
  for (bool is_cached = true; is_cached && first < end; ++first) {
    const Stopwatch reading;
    read(first);
    is_cached = reading.seconds() < kDiskSeconds;
  }
  expect(std::span(rows_).subspan(first, end - first));
  for (; first < end; ++first) read(first);
}

}  // namespace moraine::models
