#include "standin/standin.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/units.h"
#include "gguf/names.h"
#include "gguf/writer.h"
#include "platform/parallel.h"
#include "standin/chain.h"
#include "standin/families.h"
#include "standin/layout.h"
#include "standin/noise.h"

namespace moraine::standin {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPieceBytes = kMiB;  // Stays in a core's cache between being made and being written.
constexpr uint64_t kJobPieces = 64;

/// A stretch of a tensor for one thread to fill.
struct Job {
  size_t tensor;
  uint64_t start;
  uint64_t end;
  double order;
};

uint64_t piece_bytes(const gguf::Tensor& tensor) {
  return std::max(kPieceBytes / tensor.row_bytes(), uint64_t{1}) * tensor.row_bytes();
}

/// The kernel takes the writes to one file one at a time, so all shards advance together.
std::vector<Job> jobs_for(std::span<const gguf::Tensor> tensors, size_t first) {
  std::map<int, double> shard_bytes;
  for (const gguf::Tensor& tensor : tensors) shard_bytes[tensor.shard] += static_cast<double>(tensor.bytes());
  std::vector<Job> jobs;
  for (size_t i = first; i < tensors.size(); ++i) {
    const gguf::Tensor& tensor = tensors[i];
    const uint64_t length = kJobPieces * piece_bytes(tensor);
    for (uint64_t start = 0; start < tensor.bytes(); start += length) {
      const double order = static_cast<double>(tensor.offset + start) / shard_bytes[tensor.shard];
      jobs.push_back({i, start, std::min(start + length, tensor.bytes()), order});
    }
  }
  std::ranges::sort(jobs, {}, &Job::order);
  return jobs;
}

void write_noise(gguf::Writer& writer, const Job& job, const Weights& weights, Random random) {
  const gguf::Tensor& tensor = writer.tensors()[job.tensor];
  const Noise noise(tensor.type, weights.mean, weights.deviation);
  std::vector<std::byte> bytes;
  for (uint64_t done = job.start; done < job.end; done += bytes.size()) {
    bytes.resize(std::min(piece_bytes(tensor), job.end - done));
    noise.fill(bytes, random.branch(done));
    writer.write(tensor, done, bytes);
  }
}

std::vector<gguf::Tensor> tensors_of(const Layout& layout) {
  std::vector<gguf::Tensor> tensors(layout.weights.size());
  std::ranges::transform(layout.weights, tensors.begin(), &Weights::tensor);
  if (layout.recipe.shards) {
    deal(tensors, *layout.recipe.shards);
  } else {
    divide(tensors, layout.mix.shards);
  }
  return tensors;
}

void rename_table(const fs::path& first_shard, const Shards& shards) {
  const std::string stem = gguf::model_name(first_shard.filename().string());
  const gguf::ShardName numbered = {stem, shards.last + 1, shards.last + 2};
  const fs::path renamed = first_shard.parent_path() / (stem + std::string(shards.table_suffix));
  std::error_code error;
  fs::rename(first_shard.parent_path() / numbered.file_name(), renamed, error);
  if (error) fail("Cannot write {}: {}.", renamed.string(), error.message());
}

}  // namespace

fs::path write(const Recipe& recipe, const fs::path& path, const Progress& progress) {
  return write(shape_of(recipe), recipe, path, progress);
}

fs::path write(const Shape& shape, const Recipe& recipe, const fs::path& path, const Progress& progress) {
  Layout layout = layout_of(shape, recipe);
  if (!recipe.tower) return write(layout, path, progress);
  const auto tower = standin_named(recipe.name).tower;
  if (tower == nullptr) fail<UsageError>("{} has no vision tower.", recipe.name);
  admit_images(tower(), layout.metadata);
  fs::path first = write(layout, path, progress);
  write_tower(tower(), layout, first);
  return first;
}

fs::path write(const Layout& layout, const fs::path& path, const Progress& progress) {
  const Recipe& recipe = layout.recipe;
  const std::vector<Weights>& weights = layout.weights;
  gguf::Writer writer(path, layout.metadata, tensors_of(layout), progress);

  const Random random(recipe.seed);
  const std::span<const gguf::Tensor> tensors = writer.tensors();
  if (!layout.is_raw()) {
    const Locality* locality = recipe.routing == Routing::kSkewed ? &layout.locality : nullptr;
    write_chain(writer, {tensors[0], tensors[1], weights[0].deviation, weights[1].deviation, locality},
                random.branch(0));
  }
  const std::vector<Job> jobs = jobs_for(tensors, layout.is_raw() ? 0 : 2);
  platform::run_jobs(jobs.size(), [&](size_t index) {
    const Job& job = jobs[index];
    write_noise(writer, job, weights[job.tensor], random.branch(job.tensor));
  });

  fs::path first = writer.finish();
  if (!recipe.shards && !layout.mix.shards.table_suffix.empty()) rename_table(first, layout.mix.shards);
  return first;
}

}  // namespace moraine::standin
