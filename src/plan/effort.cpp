#include "plan/effort.h"

#include <algorithm>
#include <cmath>

#include "base/saturating.h"
#include "base/units.h"
#include "compute/tensors.h"

namespace moraine::plan {
namespace {

/// A layer's operations in a step, and those that an exchange with the host adds, in a GPU's smallest operations.
constexpr double kLayerOperations = 14;
constexpr double kHandoffOperations = 8;
/// Starting a step, waiting for its result and choosing a token.
constexpr double kStepOperations = 45;
/// A layer has too few misses to keep the link and the CPU both busy to the end.
constexpr double kSharedMissShare = 0.65;
/// No driver copies RAM that is not pinned faster than this. A prompt's rows lie in such RAM between two stages.
constexpr double kUnpinnedRate = 10e9;
/// The CPU copies experts to a pinned buffer at this share of the rate at which it computes them.
constexpr double kStagingShare = 0.8;
/// Attention, norms and experts with few rows hold a prompt to this share of the speed of one large product.
constexpr double kGpuPromptShare = 0.56;
constexpr double kCpuPromptShare = 0.7;
constexpr double kCpuDecodeShare = 0.9;
/// A CPU gains nothing from chunks longer than this, unless it reads experts from disk.
constexpr int kCpuChunk = 512;

// Both curves are fitted to the routing of trained models; docs/contributing/planner.md has the points.

/// The share of the experts selected in decoding that miss a cache with this share of the experts.
double miss_rate(double cached) { return (1 - cached) / (1 + 12 * cached); }

/// The bytes of the experts that so many consecutive tokens select.
double touched_bytes(const LayerSizes& sizes, double rows) {
  if (sizes.expert_bytes == 0) return 0;
  const auto all = static_cast<double>(sizes.expert_bytes);
  return all * (1 - std::exp(-0.36 * std::pow(rows * static_cast<double>(sizes.selected_bytes) / all, 0.72)));
}

/// Two things that go on at once, though never quite.
double together(double a, double b) { return std::max(a, b) + 0.3 * std::min(a, b); }

/// The share of a tiered stage's experts that VRAM holds beside a batch of `rows`.
double cached_share(const Worker& worker, int rows) {
  // A chunk also needs room for the experts of the layer in hand and of the next.
  const uint64_t passing = rows > 0 ? 2 * worker.stage.expert_bytes / worker.stage.layers : 0;
  const auto scratch = static_cast<double>(chunk_scratch(worker.problem.model, &worker.gpu->profile, rows) + passing);
  return std::max(0.0, static_cast<double>(worker.stage.cache_bytes) - scratch) /
         static_cast<double>(worker.stage.expert_bytes);
}

/// How fast experts reach a tiered stage's GPU. Those beyond the limit on pinning go through a staging buffer.
double expert_link_rate(const Worker& worker) {
  const double link = worker.gpu->profile.link_rate;
  const uint64_t pinnable = less(worker.problem.machine.pinnable_ram, worker.stage.far_bytes);
  const uint64_t in_ram = std::min(worker.stage.expert_bytes, worker.problem.ram);
  if (in_ram <= pinnable) return link;
  const double pinned = static_cast<double>(pinnable) / static_cast<double>(in_ram);
  return 1 / (pinned / link + (1 - pinned) / std::min(link, kStagingShare * worker.problem.machine.cpu.speed.bytes));
}

/// What an expert GPU adds to a step whose misses would take `miss_seconds` without it. Its experts change too slowly
/// to follow an answer, so it serves only its share of those that VRAM lacks.
double expert_gpu_seconds(const Worker& worker, double missed_bytes, double miss_seconds) {
  const GpuProfile& card = worker.problem.expert_gpu->profile;
  const ModelSizes& model = worker.problem.model;
  const uint64_t uncached = worker.stage.expert_bytes - worker.stage.cache_bytes;
  const double share =
      std::min(1.0, static_cast<double>(worker.stage.expert_gpu_bytes()) / static_cast<double>(uncached + 1));
  const double choices = missed_bytes / static_cast<double>(model.least_cache_bytes);
  const double alone = missed_bytes / card.speed.bytes + choices * choice_bytes(model.width) / card.link_rate;
  const double launches = worker.range.count * 2 * kHandoffOperations * card.operation_seconds;
  return launches + (alone < miss_seconds ? share : 1) * (alone - miss_seconds);
}

}  // namespace

Effort Effort::operator+(const Effort& more) const {
  return {serial + more.serial, std::max(overlapped, more.overlapped), selected + more.selected,
          touched + more.touched};
}

double Effort::seconds(double in_memory, double disk_rate) const {
  return serial + overlapped + (selected * miss_rate(in_memory) + touched * (1 - in_memory)) / disk_rate;
}

Effort Worker::decode(int tokens) const {
  const ModelSizes& model = problem.model;
  const Speed& cpu = problem.machine.cpu.speed;
  const auto selected = static_cast<double>(range.sizes.selected_bytes);
  const uint64_t dense = range.sizes.dense_bytes - (range.is_last ? model.resting_bytes : 0);
  const double bytes = static_cast<double>(dense + 2 * range.sizes.recurrent_bytes) + selected;
  if (gpu == nullptr) return {.serial = tokens * bytes / (kCpuDecodeShare * cpu.bytes), .selected = tokens * selected};

  const GpuProfile& card = gpu->profile;
  const double in_and_out =
      sizeof(float) * (model.row_width() + (range.is_last ? model.vocabulary : model.row_width()));
  double seconds = (kStepOperations + range.count * kLayerOperations) * card.operation_seconds +
                   bytes / card.speed.bytes + in_and_out / card.link_rate;
  if (stage.mode == Mode::kResident) return {.serial = tokens * seconds};

  // Inputs go to the host and the CPU's results come back, which counts on a slow link.
  const double misses = miss_rate(cached_share(*this, 0));
  const double results = misses * selected / static_cast<double>(model.least_cache_bytes) * sizeof(float) * model.width;
  const double miss_seconds = misses * selected / (kSharedMissShare * (expert_link_rate(*this) + cpu.bytes));
  seconds += range.count * (kHandoffOperations * card.operation_seconds + model.width / card.link_rate) +
             results / card.link_rate + miss_seconds;
  if (stage.expert_gpu) seconds += expert_gpu_seconds(*this, misses * selected, miss_seconds);
  return {.serial = tokens * seconds, .selected = tokens * selected};
}

Effort Worker::read(int rows) const {
  const Speed& cpu = problem.machine.cpu.speed;
  const int chunk = std::min(rows, stage.chunk);
  const double chunks = static_cast<double>(rows) / chunk;
  const double touched = touched_bytes(range.sizes, chunk);
  const auto dense = static_cast<double>(range.sizes.dense_bytes);
  const double products = chunk * static_cast<double>(range.sizes.products);

  double seconds = 0;  // Of one chunk.
  double crossing = 0;
  if (gpu == nullptr) {
    const int piece = std::min(chunk, kCpuChunk);
    const double bytes = (dense + touched_bytes(range.sizes, piece)) * chunk / piece;
    seconds = together(bytes / cpu.bytes, products / (kCpuPromptShare * cpu.products));
  } else {
    const GpuProfile& card = gpu->profile;
    seconds = range.count * kLayerOperations * card.operation_seconds + (dense + touched) / card.speed.bytes +
              products / (kGpuPromptShare * card.speed.products);
    if (stage.mode == Mode::kTiered) {
      const double rate =
          expert_link_rate(*this) + (chunk <= kMaxSharedRows ? cpu.bytes / 2 * std::min(1.0, 64.0 / chunk) : 0);
      seconds = together(seconds, touched * (1 - cached_share(*this, chunk)) / rate);
    }
    const double row_bytes = sizeof(float) * rows * static_cast<double>(problem.model.row_width());
    const double between_stages = row_bytes / std::min(card.link_rate, kUnpinnedRate);
    crossing = (range.first == 0 ? row_bytes / card.link_rate : between_stages) + (range.is_last ? 0 : between_stages);
  }
  // Logical devices of one card take turns.
  const double overlapped = gpu != nullptr && gpu->is_shared ? 0 : (chunks - 1) * seconds;
  return {.serial = chunks * seconds - overlapped + crossing,
          .overlapped = overlapped,
          .touched = stage.mode == Mode::kResident ? 0 : chunks * touched};
}

Effort Worker::turn() const {
  // PCs overlap only within a prompt, and an agent's are mostly short. So there the same tokens count as several.
  const int prompts = problem.pcs > 1 ? 4 : 1;
  const Effort one = read(16384 / prompts);
  const Effort effort =
      Effort{prompts * one.serial, prompts * one.overlapped, 0, prompts * one.touched} + decode(kTurnAnswer);
  if (stage.far_bytes == 0) return effort;
  // Each step reads the pages that lie in RAM. This is their mean over all depths of the context.
  const auto far = static_cast<double>(stage.far_bytes);
  const double pages = ceil_div(problem.context, compute::kPageTokens) * static_cast<double>(range.sizes.page_bytes);
  return effort + Effort{.serial = kTurnAnswer * far * far / pages / 2 / gpu->profile.link_rate};
}

}  // namespace moraine::plan
