// Quantised matrix times up to 128 inputs on tensor cores: a prompt's experts, and dense matrices from 5 rows on. A
// block goes along its rows in rounds. In each, every warp unpacks one segment of its band to registers and multiplies
// it by all inputs, while the next segment arrives. Many inputs pass through shared memory in batches. With few,
// several warps share a band and take adjacent segments (split-K), which makes the blocks short enough to fill the GPU.

#include <algorithm>
#include <bit>

#include "compute/gpu/kernels/band_sums.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/product_table.h"

namespace moraine::gpu {
namespace {

using quant::kSegmentGroups;

constexpr int kRows = ProductTable::kMostRows;  ///< That a block multiplies at a time.
constexpr int kWarps = kRows / kTile;
constexpr int kThreads = kWarps * kLanes;
static_assert(kThreads == ProductTable::kThreads);
constexpr int kManyInputs = compute::ExpertJob::kMaxRows;
constexpr int kFewInputs = kTile;  ///< Only so many allow splits.
constexpr int kBatchInputs = 32;
constexpr int kStagedInputs = 2 * kBatchInputs;  ///< Two batches, or the inputs of all splits.

/// The compiler knows that a shuffled number is the same in all lanes, and so that no branch on it divides the warp.
MORAINE_DEVICE int own_warp() { return uniform(shuffle(warp(), 0)); }

template <class T>
MORAINE_DEVICE T* shared_at(int offset) {
  return reinterpret_cast<T*>(dynamic_shared<std::byte>() + offset);
}

/// The dynamic shared memory holds the codebook, and then what these offsets name.
struct Arguments {
  Products products;
  int task_inputs;
  int split_shift;  ///< 2^split_shift warps share a band.
  int input_shift;  ///< Each split or batch has room for 2^input_shift inputs.
  int row_shift;    ///< A block takes 2^row_shift rows of each matrix at a time.
  int inputs_offset;
  int sums_offset;
  int bands_offset;
  int band_stride;
  int first_job_input = 0;  ///< Where shared memory has no room for two batches, each few inputs have a launch.

  MORAINE_DEVICE int groups() const { return products.input.groups(); }
  MORAINE_DEVICE int splits() const { return 1 << split_shift; }
  MORAINE_DEVICE int bands() const { return kWarps >> split_shift; }
  MORAINE_DEVICE bool is_gated() const { return products.hidden.values.data != nullptr; }
  MORAINE_DEVICE StagedInput* inputs(int room) const {
    return shared_at<StagedInput>(inputs_offset) + (room << input_shift);
  }
  MORAINE_DEVICE SplitSums* sums() const { return shared_at<SplitSums>(sums_offset); }
};

/// What a block keeps of its task in shared memory.
struct TaskRows {
  InputSource sources[kManyInputs];  ///< By split and by input.
  int targets[kManyInputs];
  float scales[2];  ///< Of the matrix, and of `Products::up`.

  /// The whole block calls this, and a barrier must follow.
  MORAINE_DEVICE void fill(const Arguments& arguments, const Products::Part& part, const Task& task) {
    const Products& products = arguments.products;
    if (thread() >= kManyInputs) return;
    const int split = arguments.splits() > 1 ? thread() >> arguments.input_shift : 0;
    const int input = thread() - (split << arguments.input_shift);
    const int target = targets[thread()] = task.target_row(min(input, task.count - 1));
    const int skipped = split * kSegmentGroups;
    sources[thread()] = {static_cast<unsigned>(target / products.targets_per_input * arguments.groups() + skipped),
                         input < task.count ? arguments.groups() - skipped : 0};
    if (thread() < 2)
      scales[thread()] = thread() == 0 ? find_scale(products, part, task) : find_up_scale(products, task);
  }
};

/// One warp's work. The warps of one split are adjacent, so that a round that lacks some splits still keeps all of a
/// multiprocessor's schedulers busy.
template <int kInputs>
class Warp {
 public:
  /// Starts to fetch the first weights.
  MORAINE_DEVICE Warp(const Arguments& arguments, const TaskRows& rows, const Slab& slab, int count)
      : arguments_(arguments),
        rows_(rows),
        slab_(slab),
        count_(count),
        index_(own_warp()),
        splits_(kMaySplit ? arguments.splits() : 1),
        split_(kMaySplit ? index_ * splits_ / kWarps : 0),
        table_row_((kMaySplit ? index_ & (arguments.bands() - 1) : index_) * kTile),
        band_(slab.moved_by(matrix() == 1 ? arguments.products.up.distance : 0),
              table_row_ & ((1 << arguments.row_shift) - 1),
              shared_at<std::byte>(arguments.bands_offset + index_ * kTile * arguments.band_stride)),
        at_{0, split_},
        ahead_(after(after(at_))) {
    quant::dispatch(slab.type, [&]<class Format>(Format) {
      band_.start<Format>(at_);
      band_.prefetch_segment<Format>(after(at_));
      band_.prefetch_segment<Format>(ahead_);
    });
  }

  MORAINE_DEVICE void multiply() {
    typename Results::Totals totals;
    Results sums(totals, count_);
    Scaling::of(slab_.type).dispatch([&]<class Scaled>(Scaled) MORAINE_INLINE_LAMBDA {
      if constexpr (kMaySplit) {
        multiply_in_splits<Scaled>(sums);
      } else {
        multiply_in_batches<Scaled>(sums);
      }
    });
    if (arguments_.is_gated()) {
      store_hidden(sums);
    } else if (kMaySplit && split_ == 0) {
      store(sums, 0);
    }
  }

 private:
  static constexpr bool kMaySplit = kInputs == kFewInputs;
  using Results = BandSums<kInputs>;

  /// 1 for `Products::up`.
  MORAINE_DEVICE int matrix() const { return table_row_ >> arguments_.row_shift; }

  /// Where the band is one round later.
  MORAINE_DEVICE BandCursor after(BandCursor at) const {
    const bool ends_row = (at.segment - split_ + splits_) * kSegmentGroups >= arguments_.groups();
    return {ends_row ? at.row + kRows : at.row, ends_row ? split_ : at.segment + splits_};
  }

  /// Unpacks this round's segment and starts to copy the next. Returns its groups. Copies of inputs must have been
  /// closed after this segment's, since the wait leaves out the latest.
  template <class Scaled>
  MORAINE_DEVICE int unpack(WeightSegment& weights) {
    const BandCursor at = at_;
    const int groups =
        band_.rows_at(at) > 0 ? min(arguments_.groups() - at.segment * kSegmentGroups, int{kSegmentGroups}) : 0;
    at_ = after(at_);
    ahead_ = after(ahead_);
    await_earlier_copies();
    sync_warp();
    if (groups > 0) {
      dispatch_scaled_like<Scaled>(slab_.type, [&]<class Format>(Format) MORAINE_INLINE_LAMBDA {
        band_.unpack<Format>(at, groups, weights);
        sync_warp();
        band_.start<Format>(at_);
        band_.prefetch_segment<Format>(ahead_);
      });
    }
    return groups;
  }

  /// The next batch arrives while this one is multiplied.
  template <class Scaled>
  MORAINE_DEVICE void multiply_in_batches(Results& sums) {
    const int batch = 1 << arguments_.input_shift;
    InputFeeder<kThreads, kBatchInputs> feeder(arguments_.products.input, min(batch, count_));
    int room = 0;
    feeder.start(arguments_.inputs(room), rows_.sources, 0);
    close_copies();
    MORAINE_UNROLL_BY(1)
    for (int row = 0; row < slab_.rows; row += kRows) {
      sums.clear();
      while (at_.row == row) {
        const int first_group = at_.segment * kSegmentGroups;
        WeightSegment weights;
        const int groups = unpack<Scaled>(weights);
        const int next_round = at_.row < slab_.rows ? at_.segment * kSegmentGroups : arguments_.groups();
        MORAINE_UNROLL_BY(1)
        for (int first = 0; first < count_; first += batch, room ^= 1) {
          close_copies();
          feeder.store_scales<Scaled>(arguments_.inputs(room));
          await_earlier_copies();
          __syncthreads();
          const bool is_last = first + batch >= count_;
          feeder.start(arguments_.inputs(room ^ 1), rows_.sources + (is_last ? 0 : first + batch),
                       is_last ? next_round : first_group);
          close_copies();
          if (groups > 0) sums.template add_segment<Scaled>(weights, groups, arguments_.inputs(room), first, batch);
        }
      }
      if (!arguments_.is_gated()) store(sums, row);
    }
  }

  template <class Scaled>
  MORAINE_DEVICE void multiply_in_splits(Results& sums) {
    InputFeeder<kThreads, kStagedInputs> feeder(arguments_.products.input,
                                                ((splits_ - 1) << arguments_.input_shift) + count_);
    sums.clear();
    while (at_.row == 0) {
      feeder.start(arguments_.inputs(0), rows_.sources, (at_.segment - split_) * kSegmentGroups);
      close_copies();
      WeightSegment weights;
      const int groups = unpack<Scaled>(weights);
      close_copies();
      feeder.store_scales<Scaled>(arguments_.inputs(0));
      await_earlier_copies();
      __syncthreads();
      if (groups > 0) sums.template add_segment<Scaled>(weights, groups, arguments_.inputs(split_));
      if (split_ > 0) sums.give(arguments_.sums()[index_]);
      __syncthreads();
      MORAINE_UNROLL_BY(1)
      for (int other = index_ + arguments_.bands(); split_ == 0 && other < kWarps; other += arguments_.bands())
        sums.take(arguments_.sums()[other]);
    }
  }

  /// The products of the slab's rows from `row` on go straight to the target, so the next rows may be on their way.
  MORAINE_DEVICE void store(const Results& sums, int row) const {
    const compute::Target target = find_part(arguments_.products).target;
    target.add ? store<true>(sums, row, target) : store<false>(sums, row, target);
  }

  template <bool kAdds>
  MORAINE_DEVICE void store(const Results& sums, int row, const compute::Target& given) const {
    const compute::Target target = {.scale = kept(given.scale), .add = kAdds};
    const int first_row = row + table_row_ + Sums<float>::row(0);
    const float* const corner = kept(given.rows.data + slab_.first + first_row);
    const unsigned stride = kept<unsigned>(sizeof(float) * given.rows.width);
    const int rows = kept(slab_.rows - first_row);
    const float scale = rows_.scales[0];
    sums.for_each_result(0, kInputs, [&](int first, Four items) {
      const auto for_each_place = [&](auto visit) {
        MORAINE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int input = first + Sums<float>::column(i), own_row = Sums<float>::row_slot(i) * kTile / 2;
          auto* const place = const_cast<std::byte*>(address_of(corner, rows_.targets[input], stride));
          if (input < count_ && own_row < rows) visit(i, reinterpret_cast<float*>(place)[own_row]);
        }
      };
      Four earlier{};
      if (kAdds) for_each_place([&](int i, const float& place) { earlier[i] = place; });
      MORAINE_UNROLL
      for (int i = 0; i < 4; ++i) items[i] = by_now(with_product(target, earlier[i], scale * items[i]));
      for_each_place([&](int i, float& place) { place = items[i]; });
    });
  }

  /// The activation and its rounding need the products of several warps, which meet in the `ProductTable`.
  MORAINE_DEVICE void store_hidden(const Results& sums) const {
    const float scale = rows_.scales[matrix()];
    MORAINE_UNROLL_BY(1)
    for (int done = 0; done < count_; done += kStagedInputs) {
      const auto enter = [&](int first, const Four& items) {
        MORAINE_UNROLL
        for (int i = 0; i < 4; ++i)
          ProductTable::at(first - done + Sums<float>::column(i), table_row_ + Sums<float>::row(i)) = scale * items[i];
      };
      __syncthreads();
      if (split_ == 0) sums.for_each_result(done, kStagedInputs, enter);
      __syncthreads();
      ProductTable{rows_.targets + done, min(count_ - done, int{kStagedInputs}), arguments_.row_shift}.store(
          arguments_.products, {}, slab_);
    }
  }

  const Arguments& arguments_;
  const TaskRows& rows_;
  const Slab& slab_;
  int count_;
  int index_;
  int splits_;
  int split_;
  int table_row_;
  Band band_;
  BandCursor at_;     ///< The next segment to be unpacked.
  BandCursor ahead_;  ///< The latest to be prefetched.
};

template <int kInputs>
MORAINE_KERNEL(kThreads, kRegistersAreFew ? 1 : 2)
multiply(Arguments arguments) {
  __shared__ TaskRows rows;
  if (!has_tiles()) return;
  const Products& products = arguments.products;
  if (!products.tasks_are_settled) pdl_wait();
  Task task = find_task(products, arguments.task_inputs);
  task.first += arguments.first_job_input;
  task.count = min(task.count - arguments.first_job_input, arguments.task_inputs);
  if (task.count <= 0) return pdl_wait();
  const Products::Part part = find_part(products);
  const Slab slab = find_slab(part, task);
  Warp<kInputs> own(arguments, rows, slab, uniform(shuffle(task.count, 0)));
  stage_codebook(slab.type);
  close_copies();
  rows.fill(arguments, part, task);
  await_copies();
  __syncthreads();
  pdl_wait();
  own.multiply();
}

/// How a launch divides its work among blocks.
struct Cut {
  int task_inputs;
  int splits;
  int batch = kBatchInputs;

  bool has_batches() const { return task_inputs > kFewInputs; }
  int room() const {
    return has_batches() ? batch : std::max<int>(kStripColumns, std::bit_ceil<unsigned>(task_inputs));
  }
  int staged_inputs() const { return room() * (has_batches() ? 2 : splits); }
  int rows(const Products& products) const { return kRows / splits / (products.up.distance != 0 ? 2 : 1); }

  /// Of a dense product, in the time that a block takes for a segment times eight inputs.
  double time(const Queue& queue, Products products) const {
    constexpr double kUnpacking = 4, kBlock = 8, kLeastBlocks = 1.5;
    const int tiles = products.cut_into_tiles([&](const Products::Part&) { return rows(products); });
    const int blocks = tiles * products.groups * products.tasks(task_inputs);
    const int rounds = ceil_div(products.input.groups(), kSegmentGroups * splits);
    const double in_turn = std::max<double>(kLeastBlocks, ceil_div(blocks, queue.pace.multiprocessors));
    return in_turn * (rounds * (kUnpacking + ceil_div(task_inputs, 8)) + kBlock);
  }
};

/// Where the parts of a block's dynamic shared memory lie. See `Arguments`.
struct SharedLayout {
  SharedLayout(const Products& products, const Cut& cut) : inputs_offset(largest_codebook(products)) {
    for (const Products::Part& part : products.all_parts()) {
      quant::dispatch(part.type,
                      [&]<class Format>(Format) { band_stride = std::max(band_stride, kStagedRowBytes<Format>); });
    }
    sums_offset = inputs_offset + cut.staged_inputs() * static_cast<int>(sizeof(StagedInput));
    bands_offset = sums_offset + (cut.splits > 1 ? kWarps * static_cast<int>(sizeof(SplitSums)) : 0);
    // A lane's last load of a plane may reach into the piece after its row.
    bytes = std::max<size_t>(bands_offset + kRows * band_stride + kPieceBytes,
                             ProductTable::bytes(cut.has_batches() ? kStagedInputs : cut.room()));
  }

  int inputs_offset;
  int sums_offset;
  int bands_offset;
  int band_stride = 0;
  size_t bytes;
};

bool fits(const Queue& queue, const Products& products, const Cut& cut) {
  return SharedLayout(products, cut).bytes + sizeof(TaskRows) <= queue.pace.shared_bytes;
}

Cut choose_cut(const Queue& queue, const Products& products) {
  if (products.is_routed()) return {kManyInputs, 1};
  Cut best = {std::min(products.target_rows, kManyInputs), 1};
  const auto consider = [&](const Cut& cut) {
    if (cut.time(queue, products) < best.time(queue, products)) best = cut;
  };
  consider({std::min(products.target_rows, kStagedInputs), 1});
  const int least_rows = products.hidden.codes != nullptr ? quant::kGroupValues : kTile;
  for (int splits = 1; splits <= kWarps; splits *= 2) {
    const Cut cut = {std::min(products.target_rows, kFewInputs), splits};
    if (cut.staged_inputs() <= kStagedInputs && cut.rows(products) >= least_rows && fits(queue, products, cut))
      consider(cut);
  }
  return best;
}

/// Short rows would not repay a block's start, so it goes down the matrix while that leaves enough blocks.
int turns_per_block(const Queue& queue, Products products, const Cut& cut) {
  constexpr int kEnoughRounds = 12, kLeastWaves = 16;
  if (!cut.has_batches() || products.hidden.values.data != nullptr) return 1;
  const int blocks =
      products.cut_into_tiles([](const Products::Part&) { return kRows; }) * products.tasks(cut.task_inputs);
  const int wanted = kEnoughRounds / ceil_div(products.input.groups(), kSegmentGroups);
  return std::max(1, std::min(wanted, blocks / (kLeastWaves * queue.pace.multiprocessors)));
}

void launch_cut(const Queue& queue, Products products, const Cut& cut) {
  const int rows = cut.rows(products);
  const int turns = turns_per_block(queue, products, cut);
  const int tiles = products.cut_into_tiles([&](const Products::Part&) { return rows * turns; });
  const SharedLayout shared(products, cut);
  const auto log2 = [](int power) { return std::countr_zero<unsigned>(power); };
  const auto kernel = cut.has_batches() ? multiply<kManyInputs> : multiply<kFewInputs>;
  for (int first = 0; first < (products.is_routed() ? kManyInputs : 1); first += cut.task_inputs) {
    launch(queue, kernel, with_pdl(queue, {products.grid(tiles, cut.task_inputs), kThreads, shared.bytes}),
           Arguments{products, cut.task_inputs, log2(cut.splits), log2(cut.room()), log2(rows), shared.inputs_offset,
                     shared.sums_offset, shared.bands_offset, shared.band_stride, first});
  }
}

}  // namespace

void multiply_quantised_tiles(TileVariant tiles, const Queue& queue, Products products) {
  Cut cut = choose_cut(queue, products);
  // One format's codebook and another's long rows may not fit together.
  if (!fits(queue, products, cut) && products.part_count > 1) {
    Products last = products;
    last.parts[0] = products.parts[--products.part_count];
    last.part_count = 1;
    multiply_quantised_tiles(tiles, queue, products);
    return multiply_quantised_tiles(tiles, queue, last);
  }
  if (!fits(queue, products, cut)) cut.batch = kTile;
  if (!fits(queue, products, cut)) cut.task_inputs = kFewInputs;
  launch_cut(queue, products, cut);
}

}  // namespace moraine::gpu
