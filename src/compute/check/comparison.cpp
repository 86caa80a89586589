#include "compute/check/comparison.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/units.h"
#include "compute/check/family_checks.h"
#include "compute/check/samples.h"
#include "compute/check/sparse_samples.h"
#include "compute/cpu/cpu.h"

namespace moraine::compute {
namespace {

using namespace samples;

class Comparison {
 public:
  Comparison(Gpu& gpu, int multiprocessors, Depth depth)
      : gpu_(gpu), multiprocessors_(multiprocessors), full_(depth == Depth::kFull) {}

  std::vector<Finding> run() {
    begin("Norms");
    compare("Rows of 576", kFloats, [](Workbench& bench) { return normalise(bench, 576); });
    compare("Added rows of 576", kFloats, [](Workbench& bench) { return add_normalised(bench, 576, 1); });
    products("Products in a step", 2);
    products("Products in a prompt", full_ ? 67 : 20);
    for (const quant::Type type : {quant::Type::F16, quant::Type::BF16}) {
      compare(fmt::format("{} on tensor cores", quant::info(type).name), kHalves,
              [&](Workbench& bench) { return project(bench, {type}, 20, 96, 20, &Device::run_prefill); });
    }
    if (gpu_.options().kernels == Kernels::kAuto) large_products();
    experts();
    attention();
    delta_net();
    patches();
    begin("Pinned RAM");
    compare("Fetching", kSameBits, [](Workbench& bench) { return fetch_expert(bench, awkward_shapes()[0]); });
    compare("Mixing", kSameBits, [](Workbench& bench) { return mix(bench, 4); });
    compare("Asking the host", kSameBits, [](Workbench& bench) { return ask_the_host(bench); });
    for (const Check& check : all_checks()) family_check(check);
    return findings_;
  }

 private:
  void products(const char* subject, int rows) {
    begin(subject);
    for (const quant::TypeInfo& format : quant::types()) {
      for (const int width : full_ ? awkward_widths(format) : std::vector{256}) {
        compare(std::string(format.name), kSameBits,
                [&](Workbench& bench) { return project(bench, {format.type}, rows, width, full_ ? 139 : 20); });
      }
    }
  }

  /// Two kernels take only matrices that have work for every multiprocessor.
  void large_products() {
    constexpr int kRingWidth = 4352;  // More stages than the step kernel's ring has slots.
    constexpr int kTile = 128, kPanelWidth = 1024;
    begin("Large products");
    for (const quant::TypeInfo& format : quant::types()) {
      if (quant::is_float(format.type)) continue;
      compare(fmt::format("{} in a step", format.name), kSameBits, [&](Workbench& bench) {
        return project(bench, {format.type}, 16, kRingWidth, 4 * multiprocessors_ + 1);
      });
    }
    // One panel that is a whole wave of blocks. Their arithmetic differs by how a format scales its groups.
    const int tasks = std::max(4, static_cast<int>(std::ceil(std::sqrt(multiprocessors_ / 2.0))));
    const int rows = (tasks - 1) * kTile + 1, outputs = std::max(17, multiprocessors_ / tasks * kTile);
    for (const quant::Type type : {quant::Type::Q4_0, quant::Type::Q4_K, quant::Type::Q6_K}) {
      compare(fmt::format("{} in panels", quant::info(type).name), kSameBits,
              [&](Workbench& bench) { return project(bench, {type}, rows, kPanelWidth, outputs); });
    }
  }

  void experts() {
    begin("Experts");
    std::vector<ExpertShape> shapes = awkward_shapes();
    if (!full_) shapes.resize(1);
    for (const ExpertShape& shape : shapes) {
      for (const int rows : {1, full_ ? 230 : 20}) {
        compare(fmt::format("{} rows of {}", rows, shape.width), kSameBits,
                [&](Workbench& bench) { return route_and_apply(bench, shape, rows); });
      }
    }
  }

  void attention() {
    begin("Attention");
    const std::vector<Piece> pieces = {{full_ ? 70 : 20, true}, {1, false}};
    compare("The indexer", kSameBits, [](Workbench& bench) {
      return SelectionCase(bench, {.keys = {0, 32}, .heads = 8, .budget = 9}, 100, 2, true).run();
    });
    for (Attention attention : attentions()) {
      for (const KvType type : {KvType::F16, KvType::F32}) {
        if (type == KvType::F32 && attention.head_size != 64 && !full_) continue;  // One kernel takes all sizes.
        attention.kv_type = type;
        compare(fmt::format("Heads of {}", attention.head_size), type == KvType::F16 ? kHalves : kFloats,
                [&](Workbench& bench) { return attend(bench, attention, pieces); });
      }
      if (attention.head_size % quant::kGroupValues != 0 || (attention.head_size != 64 && !full_)) continue;
      attention.kv_type = KvType::Q8;
      compare(fmt::format("Quantised heads of {}", attention.head_size), kHalves,
              [&](Workbench& bench) { return attend(bench, attention, pieces); });
    }
  }

  void patches() {
    begin("Vision towers");
    const auto block = [&](quant::Type type, int heads, int size, const std::vector<int>& windows) {
      compare(fmt::format("{} with heads of {}", quant::info(type).name, size),
              type == quant::Type::BF16 ? 4 * kHalves : kHalves,
              [&](Workbench& bench) { return patch_block(bench, type, heads, size, windows); });
    };
    block(quant::Type::F16, 1, 64, {70, 5});
    if (!full_) return;
    block(quant::Type::F16, 4, 72, {150, 5});
    block(quant::Type::BF16, 1, 96, {5, 150});
    block(quant::Type::F32, 2, 48, {33});
  }

  void delta_net() {
    begin("Delta net");
    for (const int size : {32, 64, 128}) {
      const bool by_chunks = size == 128;
      const std::vector<Piece> pieces = {{full_ ? 131 : by_chunks ? 70 : 4, true}, {2, false}};
      const DeltaNet sizes = {.key_heads = 1, .value_heads = 2, .head_size = size};
      compare(fmt::format("Heads of {}", size), by_chunks ? kHalves : kFloats,
              [&](Workbench& bench) { return DeltaNetCase(bench, sizes, total_rows(pieces)).run(pieces); });
    }
    compare("KDA", kFloats, [](Workbench& bench) {
      return DeltaNetCase(bench, {.key_heads = 2, .value_heads = 2, .head_size = 128}, 7, true)
          .run({{5, true}, {2, false}});
    });
  }

  void family_check(const Check& check) {
    begin(check.subject);
    compare(check.name, check.tolerance,
            [&](Workbench& bench) { return check.sample(bench, full_ ? Depth::kFull : Depth::kQuick); });
  }

  /// The comparisons that follow count for this subject.
  void begin(const std::string& subject) {
    current_ = std::ranges::find(findings_, subject, &Finding::subject) - findings_.begin();
    if (current_ == findings_.size()) findings_.push_back({subject, ""});
  }

  /// Notes the subject's first fault.
  void compare(const std::string& name, double tolerance, const std::function<std::vector<float>(Workbench&)>& sample) {
    std::string& fault = findings_[current_].fault;
    if (!fault.empty()) return;
    Workbench on_cpu(*cpu_);
    const std::vector<float> expected = sample(on_cpu);
    try {
      Workbench on_gpu(gpu_);
      const double error = relative_error(sample(on_gpu), expected);
      if (std::isnan(error) || error > tolerance) fail("It differs from the CPU by {:.1e}.", error);
    } catch (const Error& error) {
      fault = name + ": " + error.what();
    }
  }

  Gpu& gpu_;
  int multiprocessors_;
  bool full_;
  std::unique_ptr<Cpu> cpu_ = open_cpu({.threads = 1});
  std::vector<Finding> findings_;
  size_t current_ = 0;
};

std::unique_ptr<Gpu> open_small(const FoundGpu& found, const GpuOptions& options) {
  std::unique_ptr<Gpu> gpu = found.open(options);
  gpu->reserve(8 * kMiB + found.info.multiprocessors * 256 * kKiB);
  return gpu;
}

}  // namespace

std::vector<Finding> compare_with_cpu(const FoundGpu& found, Kernels kernels, Depth depth) {
  // Whether flags work is for each opening to find out. The other way must always work.
  return Comparison(*open_small(found, {Handoff::kSync, kernels}), found.info.multiprocessors, depth).run();
}

std::string first_fault(const std::vector<Finding>& findings) {
  for (const auto& [subject, fault] : findings) {
    if (!fault.empty()) return fmt::format("{}, {}", subject, fault);
  }
  return "";
}

bool spin_gives_up(const FoundGpu& found) {
  const std::unique_ptr<Gpu> gpu = open_small(found, {Handoff::kSpin});
  Workbench bench(*gpu);
  try {
    ask_the_host(bench, 1.5);
    return false;
  } catch (const Error&) {
    return gpu->failed_steps() == 1;
  }
}

}  // namespace moraine::compute
