#include "engine/runner.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "compute/device_full.h"
#include "compute/routines/routine.h"
#include "engine/logit_row.h"

namespace moraine::engine {
namespace {

using compute::kMaxStepRows;
using compute::Lifetime;
using compute::Place;
using compute::Rows;

constexpr size_t kPlacesBytes = round_up<size_t>(sizeof(Place) * kMaxStepRows, 256);
/// How many embeddings of a prompt go to the device at a time.
constexpr int kStagedRows = 256;
constexpr int kMostPeaks = 4096;
/// These set a recording apart from that of a step with as many rows.
constexpr uint64_t kCommitShape = 1 << 8;
constexpr uint64_t kGuessShape = 2 << 8;

size_t float_bytes(int rows, int width) { return sizeof(float) * rows * width; }
float* as_floats(std::byte* memory) { return reinterpret_cast<float*>(memory); }

}  // namespace

Runner::Runner(const models::Model& model, const models::Layout& layout, experts::Station& station, int context)
    : model_(model),
      station_(station),
      device_(station.device()),
      layers_{station.stage().first_layer, station.stage().layers},
      is_last_(layers_.first + layers_.count == layout.layer_count()),
      width_(layout.row_width()),
      vocabulary_(layout.vocabulary),
      context_(context),
      step_input_(device_.allocate(kPlacesBytes + float_bytes(kMaxStepRows, width_), Lifetime::kModel)),
      host_input_(device_.allocate_host(kPlacesBytes + float_bytes(kStagedRows, width_))) {
  if (!is_last_) return;
  logits_ = device_.allocate(float_bytes(kMaxStepRows, vocabulary_), Lifetime::kModel);
  host_logits_ = device_.allocate_host(float_bytes(kMaxStepRows, vocabulary_));
  if (station.gpu() == nullptr) return;
  static_assert(compute::Gpu::kPeakColumns == LogitRow::kBlock);
  const int blocks = ceil_div(vocabulary_, LogitRow::kBlock);
  peak_memory_ = device_.allocate_host(float_bytes(kMaxStepRows, blocks));
  peaks_ = {as_floats(peak_memory_.get()), kMaxStepRows, blocks};
}

void Runner::read(const Chunk& chunk) {
  const int count = static_cast<int>(chunk.places.size());
  model_.announce(layers_, chunk.tokens);
  const compute::Buffer places = device_.allocate(chunk.places.size_bytes(), Lifetime::kSequence);
  const compute::Buffer rows = device_.allocate(float_bytes(count, width_), Lifetime::kSequence);
  const compute::Batch batch{reinterpret_cast<const Place*>(places.get()), count, true, chunk.places[0].position,
                             station_.has_far_pages()};
  const Rows residual{as_floats(rows.get()), count, width_};

  upload(places.get(), chunk.places.data(), chunk.places.size_bytes());
  if (layers_.first == 0) {
    upload_embeddings(chunk.tokens.rows, residual);
  } else {
    upload(residual.data, chunk.rows.data, float_bytes(count, width_));
  }
  const int wanted = is_last_ ? chunk.readout.rows : count;
  device_.run_once([&] { model_.run_layers(device_, station_.store(), layers_, batch, residual, wanted); });

  if (!is_last_) return download(chunk.rows, residual.data);
  try {
    read_out(residual, chunk.readout);
  } catch (const compute::DeviceFull& full) {
    throw Error(full.what());
  }
}

void Runner::upload_embeddings(std::span<const models::Recent> tokens, Rows residual) {
  for (int first = 0; first < residual.count; first += kStagedRows) {
    const Rows staged{as_floats(host_input_.get()), std::min(kStagedRows, residual.count - first), width_};
    const auto embed = [&](int row) { model_.embed(tokens[first + row][0], row_of(staged, row)); };
    if (is_last_) {
      station_.cpu().run_once([&] { station_.cpu().parallel_for(staged.count, embed); });
    } else {  // A later stage may hold the CPU's threads for long.
      for (int row = 0; row < staged.count; ++row) embed(row);
    }
    upload(residual.row(first), staged.data, float_bytes(staged.count, width_));
  }
}

void Runner::read_out(Rows residual, const Readout& readout) {
  for (int first = residual.count - readout.rows; first < residual.count; first += kMaxStepRows) {
    const int slice = std::min(kMaxStepRows, residual.count - first);
    device_.run_once(
        [&] { model_.run_head(device_, station_.store(), residual.slice(first, slice), device_logits(slice)); });
    readout.take(download_logits(0, slice));
  }
  // The device must be done with the chunk's memory before that is released, and only a download waits for it.
  if (readout.rows == 0) device_.download(host_input_.get(), residual.data, sizeof(float));
}

Rows Runner::step_input(int rows) const { return {as_floats(host_input_.get() + kPlacesBytes), rows, width_}; }

void Runner::step(std::span<const Place> places, std::span<const models::Recent> tokens, const Runner* next) {
  model_.announce(layers_, {tokens});
  const int rows = static_cast<int>(places.size());
  const compute::Batch batch = begin_step(places, rows);
  const Rows residual{as_floats(step_input_.get() + kPlacesBytes), rows, width_};
  device_.run_step(rows, [this, batch, residual] {
    model_.run_layers(device_, station_.store(), layers_, batch, residual, residual.count);
    if (!is_last_) return;
    const Rows logits = device_logits(residual.count);
    model_.run_head(device_, station_.store(), residual, logits,
                    copies_logits(logits.count) ? host_logits().data : nullptr);
    if (peak_memory_) station_.gpu()->find_peaks(logits, peaks_);
  });
  if (next != nullptr) download(next->step_input(rows), residual.data);
}

Logits Runner::await_logits(int step_rows, int wanted_rows) {
  if (!copies_logits(step_rows)) return download_logits(0, wanted_rows);
  station_.gpu()->finish();
  station_.cross_link(float_bytes(1, vocabulary_));
  return host_logits().slice(0, wanted_rows);
}

void Runner::commit(std::span<const Place> places) {
  device_.run_step(kCommitShape + places.size(),
                   [this, batch = begin_step(places)] { model_.commit(device_, layers_, batch); });
  // The next pass would wait for it in any case, and be timed wrongly.
  device_.download(host_input_.get(), step_input_.get(), sizeof(float));
}

std::vector<int> Runner::guess(std::span<const Place> places, std::span<const models::Recent> tokens) {
  model_.announce_guess(tokens);
  const int rows = static_cast<int>(places.size());
  // A guess has no residual rows, so its peaks take their place. Each is as large as two floats.
  const int count = std::min({kMostPeaks, vocabulary_, width_ / 2});
  auto* const on_device = reinterpret_cast<compute::Peak*>(step_input_.get() + kPlacesBytes);
  const compute::FindPeaks search{device_logits(rows), count, on_device};
  device_.run_step(kGuessShape + rows, [this, batch = begin_step(places), search] {
    model_.guess(device_, station_.store(), batch, search.rows);
    device_.run(search);
  });
  const std::span peaks(reinterpret_cast<compute::Peak*>(host_input_.get()), rows * count);
  device_.download(peaks.data(), on_device, peaks.size_bytes());
  std::vector<int> best(rows);
  for (int row = 0; row < rows; ++row)
    best[row] = std::ranges::max(peaks.subspan(row * count, count), {}, &compute::Peak::value).column;
  return best;
}

void Runner::upload(void* to, const void* from, size_t bytes) {
  device_.upload(to, from, bytes);
  station_.cross_link(bytes);
}

void Runner::download(Rows to, const float* from) {
  device_.download(to.data, from, sizeof(float) * to.size());
  station_.cross_link(sizeof(float) * to.size());
}

Logits Runner::download_logits(int first, int rows) {
  const Logits logits = host_logits().slice(first, rows);
  download(logits, device_logits(kMaxStepRows).row(first));
  return logits;
}

compute::Batch Runner::begin_step(std::span<const Place> places, int input_rows) {
  const size_t bytes = kPlacesBytes + float_bytes(input_rows, width_);
  std::memcpy(host_input_.get(), places.data(), places.size_bytes());
  device_.start_upload(step_input_.get(), host_input_.get(), bytes);
  station_.cross_link(bytes);
  return {.places = reinterpret_cast<const Place*>(step_input_.get()),
          .count = static_cast<int>(places.size()),
          .context = context_};
}

Rows Runner::device_logits(int rows) const { return {as_floats(logits_.get()), rows, vocabulary_}; }

Logits Runner::host_logits() const { return {as_floats(host_logits_.get()), kMaxStepRows, vocabulary_}; }

bool Runner::copies_logits(int step_rows) const {
  return step_rows == 1 && station_.gpu() != nullptr && model_.can_copy_logits();
}

}  // namespace moraine::engine
