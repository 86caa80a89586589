#include "cli/doctor_trial.h"

#include <numeric>

#include "base/saturating.h"
#include "base/units.h"
#include "bench/measure.h"
#include "compute/gpu_discovery.h"
#include "engine/engine.h"
#include "platform/process.h"
#include "standin/standin.h"

namespace moraine::cli {
namespace {

namespace fs = std::filesystem;

/// On a disk, where the folder for temporary files may be in RAM. The next run replaces what a killed one has left.
class StandInFile {
 public:
  StandInFile() {
    fs::create_directories(path_.parent_path());
    standin::write({.name = "qwen3.6", .size = standin::Size::kSlice}, path_);
  }
  StandInFile(const StandInFile&) = delete;
  StandInFile& operator=(const StandInFile&) = delete;
  ~StandInFile() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_ = platform::cache_folder().value_or(fs::temp_directory_path()) / "moraine" / "doctor.gguf";
};

struct Trial {
  uint64_t cramped_vram;  ///< A cap that would leave a GPU about a quarter of its experts.
  std::vector<float> logits;
};

std::vector<float> some_logits(engine::Engine& engine) {
  constexpr int kPromptTokens = 70, kSteps = 8;
  std::vector<text::Token> tokens(kPromptTokens + kSteps);
  std::iota(tokens.begin(), tokens.end(), bench::kFirstId);
  engine::Sequence sequence = engine.new_sequence();
  engine.evaluator().prefill(sequence, std::span(tokens).first(kPromptTokens));
  std::vector<float> all;
  for (const text::Token& token : std::span(tokens).last(kSteps)) {
    const engine::Run runs[] = {{&sequence, {&token, 1}}};
    const engine::Logits logits = engine.evaluator().step(runs);
    all.insert(all.end(), logits.row(0), logits.row(0) + logits.width);
  }
  return all;
}

double tokens_a_second(engine::Engine& engine, const bench::Test& test) {
  bench::Measurer measurer(engine);
  measurer.warm_up(test);
  return 1e9 * test.tokens / static_cast<double>(measurer.measure(test).nanoseconds);
}

std::string describe_rates(const plan::Machine& machine, std::optional<int> gpu) {
  const plan::Speed& speed = gpu ? machine.gpus[*gpu].speed : machine.cpu.speed;
  return fmt::format("memory {:.0f} GB/s, {:.1f} TOPS, {} {:.1f} GB/s", speed.bytes / 1e9, 2 * speed.products / 1e12,
                     gpu ? "PCIe" : "disk", (gpu ? machine.gpus[*gpu].link_rate : machine.disk_rate) / 1e9);
}

Trial run_trial(const gguf::Reader& file, std::optional<int> gpu, const std::vector<uint64_t>& vram,
                const ReportLine& report) {
  constexpr int kAnswer = 64;
  const int forecast_index = gpu ? 1 : 0;  // A CPU takes too long over the longer prompts.
  const int prompt = plan::kForecastPrompts[forecast_index];
  engine::Settings settings{.context = std::max(prompt, bench::kWarmUpTokens) + kAnswer};
  settings.placement.gpus = gpu ? std::vector{*gpu} : std::vector<int>{};
  settings.placement.vram = vram;
  const engine::ModelSpec spec(file, settings.kv_type, settings.draft);
  const auto [machine, plan, shares] =
      placement::plan_here(settings.placement, spec.layout(), settings.context, placement::Rigour::kForForecast);
  const plan::StagePlan& stage = plan.stages.back();
  if (vram.empty()) report(gpu ? fmt::format("GPU {}", *gpu) : "CPU", describe_rates(machine, gpu));

  engine::Engine engine(file, settings);
  const double prefill = tokens_a_second(engine, {bench::Test::Kind::kPrompt, prompt});
  const double decode = tokens_a_second(engine, {bench::Test::Kind::kDecode, kAnswer});
  const uint64_t percent = 100 * stage.cache_bytes / stage.expert_bytes;
  report(gpu ? fmt::format("  {}% of experts", percent) : "  Alone",
         fmt::format("pp{} {:.0f} tokens/s (plan {:.0f}), tg{} {:.1f} tokens/s (plan {:.1f})", prompt, prefill,
                     plan.forecast.prompts[forecast_index], kAnswer, decode, plan.forecast.decode));
  const uint64_t held = gpu ? machine.gpus[*gpu].overhead_bytes + stage.arena_bytes : 0;
  return {less(held, stage.cache_bytes * 3 / 4), some_logits(engine)};
}

bool try_gpu(const gguf::Reader& file, int number, const ReportLine& report) {
  try {
    const Trial roomy = run_trial(file, number, {}, report);
    const Trial cramped = run_trial(file, number, {roomy.cramped_vram}, report);
    const bool is_same =
        std::ranges::equal(std::as_bytes(std::span(roomy.logits)), std::as_bytes(std::span(cramped.logits)));
    report("  Same logits", is_same ? "passed" : "FAILED. They depend on where an expert runs.");
    return is_same;
  } catch (const Error& error) {
    report(fmt::format("GPU {}", number), std::string("FAILED. ") + error.what());
    return false;
  }
}

}  // namespace

int try_stand_in(const ReportLine& report) {
  const StandInFile stand_in;
  const gguf::Reader file(stand_in.path());
  run_trial(file, std::nullopt, {}, report);
  int failures = 0;
  for (int number = 0; number < std::ssize(compute::find_gpus()); ++number) {
    if (compute::find_gpus()[number].info.unusable.empty()) failures += try_gpu(file, number, report) ? 0 : 1;
  }
  return failures;
}

}  // namespace moraine::cli
