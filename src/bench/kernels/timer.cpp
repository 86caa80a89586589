#include "bench/kernels/timer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "compute/check/open_checked.h"
#include "compute/check/workbench.h"

namespace moraine::bench {
namespace {

constexpr int kColumns = 4096;
/// A matrix has a multiple of so many rows.
constexpr int kPieceRows = 64;
constexpr int kGpuMatrixRows = 16384;
constexpr int kThreadMatrixRows = 256;
constexpr double kThreadSampleProducts = 5e8;

/// Copies of a matrix of random weights, which are handed out in turn.
class Copies {
 public:
  Copies(compute::Device& device, quant::Type type, int most_rows, std::byte* memory, size_t room) {
    const std::vector<std::byte> piece = quant::random_weights(type, kColumns, kPieceRows, 1);
    const size_t pieces = std::min<size_t>(most_rows / kPieceRows, room / piece.size());
    first_ = {memory, type, kColumns, static_cast<int>(pieces * kPieceRows)};
    bytes_ = pieces * piece.size();
    count_ = static_cast<int>(room / bytes_);
    std::vector<std::byte> matrix;
    while (matrix.size() < bytes_) matrix.insert(matrix.end(), piece.begin(), piece.end());
    for (int copy = 0; copy < count_; ++copy) device.upload(memory + copy * bytes_, matrix.data(), bytes_);
  }

  int count() const { return count_; }
  int rows() const { return first_.out; }
  size_t bytes() const { return bytes_; }

  compute::Matrix next() {
    compute::Matrix matrix = first_;
    matrix.data += turn_++ % count_ * bytes_;
    return matrix;
  }

 private:
  compute::Matrix first_;
  size_t bytes_;
  int count_;
  size_t turn_ = 0;
};

class Timer {
 public:
  /// A sample takes each copy once, or as many as make `sample_products`.
  Timer(compute::Device& device, const KernelStudy& study, int matrix_rows, double sample_products)
      : device_(device), study_(study), matrix_rows_(matrix_rows), sample_products_(sample_products) {}

  std::vector<KernelTiming> run(const Progress& progress) {
    const compute::Buffer memory = device_.allocate(study_.bytes, compute::Lifetime::kModel);
    std::vector<KernelTiming> timings;
    for (const quant::Type type : study_.formats) {
      Copies copies(device_, type, matrix_rows_, memory.get(), study_.bytes);
      for (const int rows : study_.rows) {
        timings.push_back({std::string(quant::info(type).name), rows, uint64_t{kColumns} * copies.rows(),
                           copies.bytes(), sample(copies, rows)});
        if (progress) progress(timings.size(), study_.formats.size() * study_.rows.size());
      }
    }
    return timings;
  }

 private:
  std::vector<double> sample(Copies& copies, int rows) {
    compute::Workbench bench(device_);
    const compute::Operand input = bench.random_operand(rows, kColumns);
    const compute::Buffer results =
        device_.allocate(sizeof(float) * rows * copies.rows(), compute::Lifetime::kSequence);
    const compute::Target target = {{reinterpret_cast<float*>(results.get()), rows, copies.rows()}};
    const auto calls =
        static_cast<int>(std::clamp<double>(sample_products_ / kColumns / copies.rows() / rows, 1, copies.count()));
    const compute::Program program = [&] {
      for (int call = 0; call < calls; ++call) {
        const compute::Projection projection = {copies.next(), target};
        device_.project(input, {&projection, 1});
      }
    };

    ++shape_;
    std::vector<double> seconds;
    while (std::ssize(seconds) <= study_.repetitions) {
      const Stopwatch stopwatch;
      device_.run_step(shape_, program);
      bench.get(target.rows.data, 1);
      seconds.push_back(stopwatch.seconds() / calls);
    }
    seconds.erase(seconds.begin());  // It warms up, and a GPU records it.
    return seconds;
  }

  compute::Device& device_;
  const KernelStudy& study_;
  int matrix_rows_;
  double sample_products_;
  uint64_t shape_ = 0;
};

}  // namespace

ProcessorTimings time_kernels(const KernelStudy& study, const compute::CpuOptions& options, const Progress& progress) {
  const std::unique_ptr<compute::Cpu> cpu = compute::open_cpu(options);
  const int threads = cpu->threads();
  return {fmt::format("{}, {} thread{}", cpu->name(), threads, threads == 1 ? "" : "s"),
          Timer(*cpu, study, threads * kThreadMatrixRows, threads * kThreadSampleProducts).run(progress)};
}

ProcessorTimings time_kernels(const KernelStudy& study, int gpu, const Progress& progress) {
  const std::unique_ptr<compute::Gpu> device = compute::open_checked(gpu, {});
  const size_t row_bytes = sizeof(float) * (2 * kColumns + kGpuMatrixRows);
  device->reserve(study.bytes + std::ranges::max(study.rows) * row_bytes + 16 * kMiB);
  return {device->name(), Timer(*device, study, kGpuMatrixRows, INFINITY).run(progress)};
}

}  // namespace moraine::bench
