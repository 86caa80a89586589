#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "base/units.h"
#include "bench/publish/claims.h"
#include "bench/publish/page.h"
#include "bench/studies/quality.h"
#include "bench/studies/runs.h"
#include "bench/studies/workloads.h"
#include "cli/bench.h"
#include "cli/model_argument.h"
#include "cli/settings.h"
#include "platform/file.h"

namespace moraine::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestPage = 4 * kMiB;

/// A study from a file or from two arms, and the flags that change it.
struct StudyArguments {
  std::string first;
  std::string second;
  std::vector<std::string> models;
  std::vector<std::string> workloads;
  std::string flags;
  std::optional<int> repetitions;
  std::optional<int> timeout;
  fs::path bundle;
  hub::Options hub;

  bool names_file() const { return second.empty() && lower_case(first).ends_with(".toml"); }

  void add_to(Command& command) {
    command.option("-m,--model", models, "The models for {model}, instead of the study's").value_name("LIST");
    command.option("--flags", flags, "Add these to each arm's command, as in --flags=\"--vram 12GiB\"")
        .value_name("TEXT");
    command
        .custom(
            "--timeout", [this](Text text) { timeout = parse_count(text, 1, bench::kMaxTimeout); },
            "The most time for a cell, or for one run of a pair, with its server's start")
        .value_name("SECONDS")
        .shown_default("1800");
    add_hub_options(command, hub);
  }

  void add_arms_to(Command& command) {
    command.positional("A", first, "A Moraine program, a server's command with {port}, a URL, or a study's .toml file");
    command.option("B", second, "The other program, command or URL");
  }

  void add_timing_to(Command& command, const char* repetitions_help) {
    command
        .option("-w,--workloads", workloads,
                "Built-in workloads, instead of the study's: chat, prompt-4k, prompt-16k, agent, streams, streams-1 "
                "(4, 16, 32)")
        .value_name("LIST");
    command
        .custom(
            "-r,--repetitions", [this](Text text) { repetitions = parse_count(text, 1, bench::kMaxRepetitions); },
            repetitions_help)
        .value_name("N");
    command.option("--bundle", bundle, "The folder for the cells").value_name("FOLDER").shown_default("NAME-cells");
  }

  bench::Study from_arms() const {
    bench::Study study{{bench::arm_from_text("A", first)}};
    if (!second.empty()) study.arms.push_back(bench::arm_from_text("B", second));
    return study;
  }

  bench::Study amended(bench::Study study) const {
    if (!models.empty()) study.axes["model"] = models;
    if (!workloads.empty()) study.workloads.clear();
    for (Text name : workloads) std::ranges::copy(bench::built_in_workloads(name), std::back_inserter(study.workloads));
    if (study.workloads.empty()) study.workloads = bench::built_in_workloads("chat");
    for (bench::Workload& workload : study.workloads) workload.repetitions = repetitions.value_or(workload.repetitions);
    for (bench::Arm& arm : study.arms) {
      if (arm.url.empty()) std::ranges::copy(bench::split_words(flags), std::back_inserter(arm.command));
    }
    if (timeout) study.timeout = *timeout;
    return study;
  }

  bench::Study study() const { return amended(names_file() ? bench::read_study(first) : from_arms()); }

  std::vector<bench::Variant> variants_of(const bench::Study& study) const {
    return bench::list_variants(study, [this](Text model) { return resolve_model(model, hub); });
  }

  fs::path folder(Text name) const { return bundle.empty() ? fs::path(name + "-cells") : bundle; }
};

void conclude(const std::vector<bench::Cell>& cells, const fs::path& folder) {
  print_results(bench::to_markdown(bench::results_page(cells)));
  const auto unfinished = std::ssize(cells) - std::ranges::count_if(cells, &bench::Cell::has_finished);
  if (unfinished > 0)
    fail("{} of {} cells did not finish. They and their logs are in {}.", unfinished, cells.size(), folder.string());
  log::info("The cells are in {}.", printable(folder.string()));
}

Command study_command() {
  Command command{"study", "Run a file's arms, axes and workloads, or go on where that was interrupted",
                  "moraine bench study benchmarks/peers.toml -m model.gguf"};
  auto& arguments = command.keep<StudyArguments>();
  auto& retries = command.keep<bool>();
  command.positional("FILE", arguments.first, "The study, in TOML");
  arguments.add_timing_to(command, "How often each workload is timed; by default as the study says, or 5");
  command.flag("--retry", retries, "Measure again the cells that are not ok; the old ones move to earlier/");
  arguments.add_to(command);
  command.action = [&arguments, &retries] {
    const bench::Study study = arguments.amended(bench::read_study(arguments.first));
    const std::vector<bench::Variant> variants = arguments.variants_of(study);
    const fs::path folder = arguments.folder(fs::path(arguments.first).stem().string());
    bench::Bundle bundle(folder);
    conclude(bench::run_study(study, variants, bundle, retries), folder);
  };
  return command;
}

Command compare_command() {
  Command command{"compare", "Tell whether B is faster than A, from interleaved pairs of runs",
                  "moraine bench compare old/moraine new/moraine -m q4.gguf,iq2.gguf --flags=\"--vram 12GiB\"\n"
                  "moraine bench compare benchmarks/peers.toml -m model.gguf -w chat -r 20"};
  auto& arguments = command.keep<StudyArguments>();
  arguments.add_arms_to(command);
  arguments.add_timing_to(command, "The number of pairs; by default as the study says, or 10");
  arguments.add_to(command);
  command.action = [&arguments] {
    if (!arguments.names_file() && arguments.second.empty())
      fail<UsageError>("Name two arms, or a study's .toml file.");
    const bench::Study study = arguments.study();
    const std::vector<bench::Variant> variants = arguments.variants_of(study);
    const std::vector<bench::Rivals> rivals = bench::list_rivals(study, variants);
    const fs::path folder = arguments.folder("compare");
    bench::Bundle bundle(folder);
    conclude(bench::run_comparison(study, rivals, bundle), folder);
  };
  return command;
}

Command quality_command() {
  Command command{"quality", "Score one or two servers on questions that can be checked",
                  "moraine bench quality moraine \"llama-server -m {model} --port {port}\" -m model.gguf"};
  auto& arguments = command.keep<StudyArguments>();
  auto& settings = command.keep<bench::QualitySettings>();
  const auto add_count = [&](const char* names, int& count, int least, const char* help) {
    const auto parse = [&count, least](Text text) { count = parse_count(text, least, 1 << 20); };
    command.custom(names, parse, help).value_name("N").shown_default(show_value(count));
  };
  arguments.add_arms_to(command);
  add_count("--haystack", settings.context, 100, "Tokens of the text that a fact must be found in");
  add_count("--max-tokens", settings.max_tokens, 1, "The most tokens of an answer, with its reasoning");
  arguments.add_to(command);
  command.action = [&arguments, &settings] {
    const bench::Study study = arguments.study();
    print_results(bench::to_markdown(bench::run_quality(study, arguments.variants_of(study), settings)));
  };
  return command;
}

Command report_command() {
  Command command{"report", "Print a bundle as Markdown, and write it as a web page with plots",
                  "moraine bench report peers-cells --html peers.html"};
  auto& folder = command.keep<fs::path>();
  auto& page = command.keep<fs::path>();
  command.positional("BUNDLE", folder, "A folder of cells");
  command.option("--html", page, "Also write this page, which needs no other file").value_name("FILE");
  command.action = [&folder, &page] {
    // So that a mistyped path overwrites no cell or study.
    if (!page.empty() && !lower_case(page.extension().string()).starts_with(".htm")) {
      fail<UsageError>("--html: the name \"{}\" must end in .html.", page.string());
    }
    const std::vector<bench::Cell> cells = bench::read_bundle(folder);
    if (!page.empty()) platform::write_file(page, bench::to_html(fs::canonical(folder).filename().string(), cells));
    print_results(bench::to_markdown(bench::full_page(cells)));
  };
  return command;
}

std::set<fs::path> markdown_files(const std::vector<fs::path>& places) {
  std::set<fs::path> files;
  for (const fs::path& place : places) {
    if (!fs::is_directory(place)) {
      files.insert(place);
      continue;
    }
    for (const fs::path& file : fs::recursive_directory_iterator(place)) {
      if (lower_case(file.extension().string()) == ".md") files.insert(file);
    }
  }
  return files;
}

void rewrite(const fs::path& file, Text content) {
  fs::create_directories(fs::absolute(file).parent_path());
  platform::write_file(file, content);
  log::info("Rewrote {}.", printable(file.string()));
}

void check(const std::vector<fs::path>& places, bool writes) {
  std::vector<std::string> faults;
  int passages = 0;
  for (const fs::path& file : markdown_files(places)) {
    const std::string text = platform::read_file(file, kLargestPage);
    if (text.find('\0') != std::string::npos) fail("{} is not text in UTF-8. Save it as UTF-8.", file.string());
    const bench::Audit audit = bench::audit_claims(text, file);
    passages += audit.passages;
    faults.insert(faults.end(), audit.unbacked.begin(), audit.unbacked.end());
    std::vector<std::string> stale = audit.stale;
    if (writes && audit.text != text) rewrite(fs::canonical(file), audit.text);
    for (const auto& [path, picture] : audit.plots) {
      if (fs::exists(path) && bench::is_same_text(platform::read_file(path, kLargestPage), picture)) continue;
      stale.push_back(path.string() + ": This differs from its cells.");
      if (writes) rewrite(path, picture);
    }
    if (writes) continue;
    for (Text fault : stale) faults.push_back(fault + " Run \"moraine bench check --write\".");
  }
  if (!faults.empty()) fail("Some figures are not those of their cells.\n{}", fmt::join(faults, "\n"));
  log::info("Marked passages that match their cells: {}.", passages);
}

Command check_command() {
  Command command{"check", "Fail if a speed in Markdown files has no cell, or differs from it",
                  "moraine bench check\nmoraine bench check --write --in README.md"};
  auto& places = command.keep<std::vector<fs::path>>() = {"README.md", "docs"};
  auto& writes = command.keep<bool>();
  command.option("--in", places, "Files, and folders of .md files").value_name("LIST");
  command.flag("--write", writes, "Rewrite the marked passages from their cells");
  command.action = [&places, &writes] { check(places, writes); };
  return command;
}

}  // namespace

std::vector<Command> bench_subcommands() {
  return {study_command(), compare_command(), quality_command(), kernels_command(), report_command(), check_command()};
}

}  // namespace moraine::cli
