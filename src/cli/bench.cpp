#include <algorithm>
#include <cstdio>
#include <deque>

#include "base/printable.h"
#include "bench/measure.h"
#include "bench/recorder.h"
#include "bench/report.h"
#include "cli/bench.h"
#include "cli/commands.h"
#include "cli/model_argument.h"
#include "cli/mpirun.h"
#include "cli/profile_report.h"
#include "cli/progress_bar.h"
#include "cli/settings.h"
#include "document/suggestion.h"

namespace moraine::cli {
namespace {

using bench::Format;
using bench::Test;

constexpr int kMaxStreams = 256;
constexpr size_t kMaxLoads = 1000;

struct BenchArguments {
  std::vector<std::string> models;
  hub::Options hub;
  std::vector<int> prompts{512};
  std::vector<int> decodes{128};
  std::vector<int> depths{0};
  std::vector<int> threads{0};
  std::vector<int> streams{1};
  std::vector<int> rows;
  std::map<std::string, std::vector<std::string>> sweeps;
  int repetitions = 5;
  bool decodes_first = false;
  std::optional<std::filesystem::path> bundle;
  std::string label;
  bool no_warm_up = false;
  Format format = Format::kMarkdown;
  engine::Settings settings;
  bench::Labels model_flags;  ///< What `settings` was read from.
};

std::vector<Test> list_tests(const BenchArguments& options) {
  require_range("-p", options.prompts, 0, kMaxTokens);
  require_range("-n", options.decodes, 0, kMaxTokens);
  require_range("-d", options.depths, 0, kMaxTokens);
  require_range("-t", options.threads, 0, kMaxThreads);
  require_range("--streams", options.streams, 1, kMaxStreams);
  require_range("--verify", options.rows, 1, compute::kMaxRunRows);
  require_range("-r", {options.repetitions}, 1, kMaxTokens);
  std::vector<Test> tests, postponed;
  for (const int depth : options.depths) {
    std::vector<Test>& prompts = options.decodes_first ? postponed : tests;
    for (const int tokens : options.prompts) prompts.push_back({Test::Kind::kPrompt, tokens, depth});
    for (const int streams : options.streams) {
      for (const int tokens : options.decodes) tests.push_back({Test::Kind::kDecode, tokens, depth, streams});
    }
    for (const int rows : options.rows) {
      for (const int tokens : options.decodes) tests.push_back({Test::Kind::kDecode, tokens, depth, 1, rows});
    }
  }
  tests.insert(tests.end(), postponed.begin(), postponed.end());
  std::erase_if(tests, [](const Test& test) { return test.tokens == 0; });
  if (tests.empty()) fail<UsageError>("There is nothing to measure: -p and -n are both 0.");
  return tests;
}

void require_context(int longest_test, int context) {
  if (longest_test > context) fail("The longest test has {} tokens, but the context holds {}.", longest_test, context);
}

/// One way to load a model.
struct Load {
  engine::Settings settings;
  bench::Labels sweep;

  /// Whether one loaded model serves both loads. Without a draft depth, the plan may leave the draft head out.
  bool differs_only_in_depth(Load other) const {
    if (!settings.draft.depth || !other.settings.draft.depth) return false;
    if (sweep.contains("draft-depth")) other.sweep["draft-depth"] = sweep.at("draft-depth");
    return sweep == other.sweep && settings.placement.cpu.threads == other.settings.placement.cpu.threads;
  }
};

/// Gives the value to the flag's own parser, so that any model flag can be swept.
void set_flag(engine::Settings& settings, const std::string& name, std::string value) {
  Command flags;
  add_model_options(flags, settings);
  std::ranges::replace(value, '+', ',');
  std::vector<std::string> names;
  for (const Option& option : flags.options) {
    if (names.emplace_back(option.key()) == name) return option.take(value);
  }
  fail<UsageError>("{}", document::unknown_name("model flag", name, names));
}

void add_sweep(BenchArguments& options, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) fail<UsageError>("\"{}\" is not FLAG=LIST, such as vram=8GiB,12GiB.", text);
  const std::string name =
      document::plain_name(text.substr(0, equals).substr(std::min(text.find_first_not_of('-'), equals)));
  for (const std::string& value : split_list(text.substr(equals + 1))) {
    engine::Settings trial;
    set_flag(trial, name, value);
    options.sweeps[name].push_back(value);
    if (name == "draft" && trial.draft.wants_head()) options.hub.wants_drafter = true;
  }
}

std::vector<Load> list_loads(const BenchArguments& options, int longest_test) {
  std::vector<Load> loads;
  for (const int threads : options.threads) {
    loads.emplace_back(Load{options.settings}).settings.placement.cpu.threads = threads;
  }
  for (const auto& [flag, values] : options.sweeps) {
    if (loads.size() * values.size() > kMaxLoads) fail<UsageError>("The sweeps have over {} combinations.", kMaxLoads);
    for (const Load& shorter : std::exchange(loads, {})) {
      for (const std::string& value : values) {
        set_flag(loads.emplace_back(shorter).settings, flag, value);
        loads.back().sweep[flag] = value;
      }
    }
  }
  for (Load& load : loads) {
    const int context = load.settings.context.value_or(std::max(longest_test, bench::kWarmUpTokens));
    require_context(longest_test, context);
    load.settings.context = context;
  }
  return loads;
}

bench::Result repeat(bench::Measurer& measurer, const Test& test, const BenchArguments& options) {
  const Progress progress = progress_bar(test.name(), Unit::kItems);
  bench::Result result{test};
  progress(0, options.repetitions);
  if (!options.no_warm_up) measurer.warm_up(test);
  while (std::ssize(result.samples) < options.repetitions) {
    result.samples.push_back(measurer.measure(test));
    progress(result.samples.size(), options.repetitions);
  }
  return result;
}

/// All that tells one load's cells from the others'.
bench::Labels axes_of(const BenchArguments& options, const gguf::Reader& file, const Load& load) {
  bench::Labels axes = load.sweep;
  if (options.threads.size() > 1) axes["threads"] = std::to_string(load.settings.placement.cpu.threads);
  if (options.models.size() > 1 && !options.label.empty()) axes["model"] = file.path().stem().string();
  return axes;
}

std::string title_of(const BenchArguments& options, const gguf::Reader& file, const Load& load, const Test& test) {
  std::string title = file.path().stem().string();
  for (const auto& [axis, value] : axes_of(options, file, load)) {
    if (axis != "model") title += fmt::format(", {} {}", axis, value);
  }
  return printable(title + ", " + test.name());
}

void run_tests(const BenchArguments& options) {
  if (options.models.empty()) fail<UsageError>("Name a model with -m, or a subcommand. See \"moraine bench --help\".");
  if (!options.label.empty() && !options.bundle) fail<UsageError>("--label needs --bundle.");
  if (options.settings.placement.world != nullptr && options.models.size() > 1)
    fail<UsageError>("Under mpirun, bench takes one model.");
  const std::vector<Test> tests = list_tests(options);
  int longest = 0;
  for (const Test& test : tests) longest = std::max(longest, test.depth + test.tokens);
  const std::vector<Load> loads = list_loads(options, longest);

  // A mistake in the last model's name should not show only after the others have been measured.
  std::deque<gguf::Reader> files;
  for (const std::string& model : options.models) {
    models::Model::describe(files.emplace_back(resolve_model(model, options.hub)), options.settings.kv_type);
  }

  bench::Report report(options.format);
  const auto recorder =
      options.bundle ? std::make_unique<bench::Recorder>(*options.bundle, options.model_flags) : nullptr;
  std::vector<std::tuple<std::string, Test::Kind, engine::StepProfile>> profiles;
  const auto measure = [&](const gguf::Reader& file, const Load& load, engine::Engine& engine) {
    engine.verifier().restart(load.settings.draft.depth);
    require_context(longest, engine.context());
    bench::Setup setup = bench::describe(file, engine, load.settings);
    setup.sweep = load.sweep;
    bench::Measurer measurer(engine);
    for (const Test& test : tests) {
      if (recorder) recorder->start();
      const bench::Result result = repeat(measurer, test, options);
      if (recorder) recorder->finish(result, engine);
      print_results(report.add(setup, result));
      if (options.settings.placement.is_profiled)
        profiles.emplace_back(title_of(options, file, load, test), test.kind, measurer.profile(test));
    }
  };
  for (const gguf::Reader& file : files) {
    std::optional<engine::Engine> engine;
    for (size_t index = 0; index < loads.size(); ++index) {
      const Load& load = loads[index];
      if (index > 0 && !load.differs_only_in_depth(loads[index - 1])) engine.reset();
      const std::string arm = options.label.empty() ? file.path().stem().string() : options.label;
      if (recorder) recorder->announce(file, arm, axes_of(options, file, load), tests, options.repetitions);
      try {
        if (!engine) engine.emplace(file, load.settings, progress_bar("Loading"));
        measure(file, load, *engine);
      } catch (const std::exception& error) {
        if (recorder) recorder->give_up(error.what());
        throw;
      }
    }
  }
  print_results(report.finish());
  for (const auto& [title, kind, profile] : profiles)
    (kind == Test::Kind::kPrompt ? print_prefill_profile : print_profile)(title, profile);
}

/// Adds the model flags and notes their values, since the command line lacks those from the environment or a file.
void add_noted_model_options(Command& command, BenchArguments& options) {
  const size_t first = command.options.size();
  add_model_options(command, options.settings);
  for (size_t index = first; index < command.options.size(); ++index) {
    Option& option = command.options[index];
    option.parse = [&options, key = option.key(), parse = option.parse](const std::string& text) {
      parse(text);
      options.model_flags[key] = text;
    };
  }
}

}  // namespace

void require_range(const char* flag, const std::vector<int>& values, int least, int most) {
  for (const int value : values) {
    if (value < least || value > most) fail<UsageError>("{}: {} is not from {} to {}.", flag, value, least, most);
  }
}

void print_results(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

Command bench_command() {
  Command command{"bench", "Measure the speed of prefill and of decode",
                  "moraine bench -m model.gguf -p 512,4096 -n 128 -t 6 --vram 12GiB\n"
                  "moraine bench -m model.gguf -p 0 --streams 1,4 --sweep vram=8GiB,12GiB --bundle cells"};
  auto& options = command.keep<BenchArguments>();
  command.option("-m,--model", options.models, "Models: files, folders or repositories").value_name("LIST");
  command.option("-p,--n-prompt", options.prompts, "Prompt lengths to time; 0 for none").value_name("LIST");
  command.option("-n,--n-gen", options.decodes, "Numbers of tokens to decode; 0 for none").value_name("LIST");
  command.option("-d,--n-depth", options.depths, "Tokens that are prefilled before each test").value_name("LIST");
  command.option("-t,--threads", options.threads, "CPU threads; 0 is one for each physical core").value_name("LIST");
  command.option("--streams", options.streams, "Numbers of sequences that are decoded together").value_name("LIST");
  command.option("--verify", options.rows, "Also time steps of so many given tokens, as in checking a draft")
      .value_name("LIST");
  command
      .custom(
          "--sweep", [&options](const std::string& text) { add_sweep(options, text); },
          "Load the model with each of these values of a model flag; + stands for a comma within one")
      .value_name("FLAG=LIST");
  command.option("-r,--repetitions", options.repetitions, "How often each test is timed").value_name("N");
  command
      .choice(
          "-o,--output", options.format,
          {{"md", Format::kMarkdown}, {"csv", Format::kCsv}, {"json", Format::kJson}, {"jsonl", Format::kJsonLines}},
          "How to print the results")
      .value_name("FORMAT");
  command.flag("--no-warmup", options.no_warm_up, "Do not run 256 other tokens before each test");
  command.flag("--decode-first", options.decodes_first, "Run the decoding tests before the prompt tests");
  command.flag("--profile", options.settings.placement.is_profiled,
               "Run each test once more, and print where its time goes");
  command.option("--bundle", options.bundle, "Also keep each test as a cell in this folder").value_name("FOLDER");
  command.option("--label", options.label, "What the cells' names begin with; by default the model's name")
      .value_name("NAME");
  options.settings.placement.keeps_history = false;
  options.settings.draft.mode = engine::drafting::Mode::kOff;
  add_noted_model_options(command, options);
  add_hub_options(command, options.hub);
  command.ignored_settings = {"expert-history", "draft"};
  command.action = [&options] {
    run_on_ranks(options.models.empty() ? "" : options.models[0], options.hub, options.settings.placement,
                 [&] { run_tests(options); });
  };
  command.subcommands = bench_subcommands();
  return command;
}

}  // namespace moraine::cli
