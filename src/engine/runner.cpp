#include "engine/runner.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "compute/device_full.h"
#include "compute/routines/routine.h"
#include "compute/step_timed_out.h"
#include "engine/logit_row.h"

namespace moraine::engine {
namespace {

using compute::kNarrowStepRows;
using compute::Lifetime;
using compute::RowMeta;
using compute::Rows;

constexpr int kStagedRows = plan::StepBuffers::kStagedRows;
constexpr int kMostDraftMaxima = 4096;
/// A GPU keeps one graph for each shape, which for a decode step is its number of rows. Commits and drafts add these,
/// and a draft that of its vocabulary.
constexpr uint64_t kCommitShape = 1 << 8;
constexpr uint64_t kDraftShape = 2 << 8;
constexpr uint64_t kTokenShape = 4 << 8;

size_t float_bytes(int rows, int width) { return sizeof(float) * rows * width; }
float* as_floats(std::byte* memory) { return reinterpret_cast<float*>(memory); }

/// Counts its lifetime as a stage's work.
class StageTimer {
 public:
  explicit StageTimer(placement::Stage& stage) : stage_(stage) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() { stage_.add_seconds(stopwatch_.seconds()); }

 private:
  placement::Stage& stage_;
  Stopwatch stopwatch_;
};

}  // namespace

Runner::Runner(const models::Model& model, const models::Layout& layout, placement::Stage& stage, int context)
    : model_(model),
      stage_(stage),
      device_(stage.device()),
      layers_{stage.plan().first_layer, stage.plan().layers},
      is_last_(layers_.first + layers_.count == layout.layer_count()),
      is_recurrent_(layout.sum(layers_.first, layers_.count).recurrent_bytes > 0),
      is_exact_(layout.is_exact),
      width_(layout.row_width()),
      output_width_(layout.output_width()),
      context_(context),
      sizes_(layout, is_last_, stage.plan().step_rows) {
  step_input_ = device_.allocate(sizes_.input, Lifetime::kModel);
  host_input_ = device_.allocate_host(sizes_.host_input);
  commit_input_ = device_.allocate_host(sizes_.row_meta);
  if (!is_last_) return;
  logits_ = device_.allocate(sizes_.logits, Lifetime::kModel);
  host_logits_ = device_.allocate_host(sizes_.logits);
  if (stage.gpu() == nullptr) return;
  static_assert(compute::Gpu::kMaximaColumns == LogitRow::kBlock);
  const int blocks = ceil_div(output_width_, LogitRow::kBlock);
  maxima_memory_ = device_.allocate_host(float_bytes(stage.plan().step_rows, blocks));
  block_maxima_ = {as_floats(maxima_memory_.get()), stage.plan().step_rows, blocks};
}

void Runner::reserve_step_scratch(const models::Layout& layout) {
  compute::Gpu* const gpu = stage_.gpu();
  for (int rows = 1; gpu != nullptr && rows <= plan().step_rows; ++rows) {
    gpu->reserve_for_step([&] { step_program(rows); });
    if (is_last_ && rows <= kNarrowStepRows && layout.drafts_in(rows))
      gpu->reserve_for_step([&] { draft_program(device_logits(rows)); });
  }
}

void Runner::prefill(const Chunk& chunk) {
  const StageTimer timer(stage_);
  const int count = static_cast<int>(chunk.row_meta.size());
  const compute::Buffer row_meta = device_.allocate(chunk.row_meta.size_bytes(), Lifetime::kSequence);
  const compute::Buffer rows = device_.allocate(float_bytes(count, width_), Lifetime::kSequence);
  const compute::Batch batch{reinterpret_cast<const RowMeta*>(row_meta.get()), count, true, chunk.row_meta[0].position,
                             stage_.has_far_pages()};
  const Rows residual{as_floats(rows.get()), count, width_};

  device_.upload(row_meta.get(), chunk.row_meta.data(), chunk.row_meta.size_bytes());
  if (layers_.first == 0) {
    upload_embeddings(chunk, residual);
  } else {
    device_.upload(residual.data, chunk.rows.data, float_bytes(count, width_));
  }
  model_.announce(layers_, chunk.tokens);  // Any sooner, its reading threads would hold up the embeddings.
  const int wanted = is_last_ && chunk.sequences.size() == 1 ? chunk.sequences[0].wanted_rows : count;
  const compute::Program layers = [&] {
    model_.run_layers(device_, stage_.store(), layers_, batch, residual, wanted, chunk.snapshots, chunk.sequences);
  };
  is_exact_ ? device_.run_once(layers) : device_.run_prefill(layers);

  if (!is_last_) return download(chunk.rows, residual.data);
  try {
    read_out(chunk, residual);
  } catch (const compute::DeviceFull& full) {
    throw Error(full.what());
  }
}

/// On the CPU's threads, unless the rows are few or a later stage may hold those threads for long.
void Runner::for_each_row(int rows, const std::function<void(int)>& visit) {
  if (is_last_ && rows > compute::kMaxRunRows)
    return stage_.cpu().run_once([&] { stage_.cpu().parallel_for(rows, visit); });
  for (int row = 0; row < rows; ++row) visit(row);
}

/// One half of the staging buffer crosses while the other is filled.
void Runner::upload_embeddings(const Chunk& chunk, Rows residual) {
  constexpr int kHalf = kStagedRows / 2;
  const Rows staging{as_floats(host_input_.get()), kStagedRows, width_};
  const auto await_upload = [this] {
    if (stage_.gpu() != nullptr) stage_.gpu()->finish();
  };
  for (int first = 0; first < residual.count; first += kHalf) {
    const Rows staged = staging.slice(first % kStagedRows, std::min(kHalf, residual.count - first));
    for_each_row(staged.count, [&](int row) {
      const float* given = chunk.given.empty() ? nullptr : chunk.given[first + row];
      if (given != nullptr) return model_.embed(given, row_of(staged, row));
      model_.embed(chunk.tokens.rows[first + row][0], row_of(staged, row));
    });
    await_upload();
    device_.start_upload(residual.row(first), staged.data, float_bytes(staged.count, width_));
  }
  await_upload();
}

void Runner::read_out(const Chunk& chunk, Rows residual) {
  int end = 0;
  for (int index = 0; index < std::ssize(chunk.sequences); ++index) {
    end += chunk.sequences[index].rows;
    for (int first = end - chunk.sequences[index].wanted_rows; first < end; first += kNarrowStepRows) {
      const Rows rows = residual.slice(first, std::min(kNarrowStepRows, end - first));
      device_.run_once([&] { model_.run_head(device_, stage_.store(), rows, device_logits(rows.count)); });
      chunk.take(index, download_logits(0, rows.count));
    }
  }
  // The device must be done with the chunk's memory before that is released, and only a download waits for it.
  if (chunk.sequences.back().wanted_rows == 0) device_.download(host_input_.get(), residual.data, sizeof(float));
}

Rows Runner::step_input(int rows) const { return {as_floats(host_input_.get() + sizes_.row_meta), rows, width_}; }

void Runner::step(std::span<const RowMeta> row_meta, std::span<const models::Recent> tokens, Rows output) {
  const StageTimer timer(stage_);
  model_.announce(layers_, {tokens});
  const int rows = static_cast<int>(row_meta.size());
  if (layers_.first == 0)
    for_each_row(rows, [&](int row) { model_.embed(tokens[row][0], row_of(step_input(rows), row)); });
  // A repeated step overwrites all that the first attempt wrote, but for recurrent state that it has moved on. So where
  // a step may time out it keeps no row, and a commit follows while the host samples the next token.
  std::array<RowMeta, kNarrowStepRows> unkept;
  postponed_.clear();
  if (is_recurrent_ && stage_.may_time_out() && std::ranges::any_of(row_meta, &RowMeta::run_kept)) {
    postponed_.assign(row_meta.begin(), row_meta.end());
    std::ranges::copy(row_meta, unkept.begin());
    for (RowMeta& meta : unkept) meta.run_kept = 0;
    row_meta = std::span(unkept).first(rows);
  }
  run_step(rows, row_meta, rows, [this, rows] { step_program(rows); });
  if (is_last_) return;
  download(output, step_residual(rows).data);
  commit_postponed();
}

void Runner::step_program(int rows) const {
  const Rows residual = step_residual(rows);
  model_.run_layers(device_, stage_.store(), layers_, step_batch(rows), residual, rows);
  if (!is_last_) return;
  const Rows logits = device_logits(rows);
  model_.run_head(device_, stage_.store(), residual, logits, copies_logits(rows) ? host_logits().data : nullptr);
  if (maxima_memory_) stage_.gpu()->find_block_maxima(logits, block_maxima_);
}

/// Repeats a step that times out. The loop ends, since the stage stops spinning after two time-outs.
void Runner::run_step(uint64_t shape, std::span<const RowMeta> row_meta, int input_rows,
                      const compute::Program& program) {
  for (;;) {
    send_input(host_input_.get(), row_meta, input_rows);
    try {
      return device_.run_step(shape, program);
    } catch (const compute::StepTimedOut&) {
      stage_.note_time_out();
    }
  }
}

Logits Runner::await_logits(int step_rows, int wanted_rows) {
  const StageTimer timer(stage_);
  if (copies_logits(step_rows)) {
    stage_.gpu()->finish();
  } else {
    download_logits(0, wanted_rows);
  }
  commit_postponed();
  return host_logits().slice(0, wanted_rows);
}

void Runner::commit(std::span<const RowMeta> row_meta) {
  if (!postponed_.empty()) stage_.gpu()->finish();  // The step's own commit may still be reading `commit_input_`.
  start_commit(row_meta);
  // This download waits for the commit. The next pass would wait for it in any case, and be timed wrongly.
  device_.download(host_input_.get(), step_input_.get(), sizeof(float));
}

void Runner::commit_postponed() {
  if (!postponed_.empty()) start_commit(postponed_);
}

void Runner::start_commit(std::span<const RowMeta> row_meta) {
  const int rows = static_cast<int>(row_meta.size());
  send_input(commit_input_.get(), row_meta, 0);
  try {
    device_.run_step(kCommitShape + rows, [this, rows] { model_.commit(device_, layers_, step_batch(rows)); });
  } catch (const compute::DeviceFull& full) {
    throw Error(full.what());  // The step cannot be repeated.
  }
}

/// A draft pass has no residual rows, so its partial maxima use their memory. Each is as large as two floats.
compute::FindMaxima Runner::draft_search(Rows logits) const {
  return {logits, std::min({kMostDraftMaxima, logits.width, width_ / 2}),
          reinterpret_cast<compute::Maximum*>(step_residual(logits.count).data)};
}

void Runner::draft_program(Rows logits) const {
  model_.draft(device_, stage_.store(), step_batch(logits.count), logits);
  device_.run(draft_search(logits));
}

std::vector<int> Runner::draft(std::span<const RowMeta> row_meta, std::span<const models::Recent> tokens,
                               int vocabulary) {
  const StageTimer timer(stage_);
  model_.announce_draft(tokens);
  const int rows = static_cast<int>(row_meta.size());
  const Rows wanted = {device_logits(rows).data, rows, std::min(vocabulary, output_width_)};
  run_step(kDraftShape + rows + kTokenShape * wanted.width, row_meta, 0, [this, wanted] { draft_program(wanted); });
  const auto [logits, count, on_device] = draft_search(wanted);
  const std::span maxima(reinterpret_cast<compute::Maximum*>(host_input_.get()), rows * count);
  device_.download(maxima.data(), on_device, maxima.size_bytes());
  std::vector<int> best(rows);
  for (int row = 0; row < rows; ++row)
    best[row] = std::ranges::max(maxima.subspan(row * count, count), {}, &compute::Maximum::value).column;
  return best;
}

void Runner::download(Rows to, const float* from) { device_.download(to.data, from, sizeof(float) * to.size()); }

Logits Runner::download_logits(int first, int rows) {
  const Logits logits = host_logits().slice(first, rows);
  download(logits, device_logits(plan().step_rows).row(first));
  return logits;
}

void Runner::send_input(std::byte* staging, std::span<const RowMeta> row_meta, int input_rows) {
  const size_t bytes = sizes_.row_meta + float_bytes(input_rows, width_);
  std::memcpy(staging, row_meta.data(), row_meta.size_bytes());
  device_.start_upload(step_input_.get(), staging, bytes);
}

compute::Batch Runner::step_batch(int rows) const {
  return {.row_meta = reinterpret_cast<const RowMeta*>(step_input_.get()), .count = rows, .context = context_};
}

Rows Runner::step_residual(int rows) const { return {as_floats(step_input_.get() + sizes_.row_meta), rows, width_}; }

Rows Runner::device_logits(int rows) const { return {as_floats(logits_.get()), rows, output_width_}; }

Logits Runner::host_logits() const { return {as_floats(host_logits_.get()), plan().step_rows, output_width_}; }

bool Runner::copies_logits(int step_rows) const {
  return step_rows == 1 && stage_.gpu() != nullptr && model_.can_copy_logits();
}

}  // namespace moraine::engine
