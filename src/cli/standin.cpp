#include "standin/standin.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/model_argument.h"
#include "cli/progress_bar.h"
#include "standin/head.h"

namespace moraine::cli {
namespace {

using standin::Routing;
using standin::Size;

struct StandInArguments {
  standin::Recipe recipe;
  std::string type = "Q4_0";
  std::filesystem::path output;
  std::optional<double> acceptance;
};

/// A published file's name comes before the type of the same name.
void choose_type(standin::Recipe& recipe, const std::string& name) {
  std::vector<std::string> known = standin::mixes(recipe.name);
  for (const std::string& mix : known) {
    if (lower_case(mix) == lower_case(name)) recipe.mix = mix;
  }
  if (!recipe.mix.empty()) return;
  for (const quant::TypeInfo& type : quant::types()) {
    recipe.type = type.type;
    if (lower_case(type.name) == lower_case(name)) return;
    if (std::ranges::count(known, type.name) == 0) known.emplace_back(type.name);
  }
  fail<UsageError>("--type: \"{}\" is not one of {}.", name, fmt::join(known, ", "));
}

void write(StandInArguments& options) {
  choose_type(options.recipe, options.type);
  if (options.acceptance && !(*options.acceptance >= 0 && *options.acceptance <= 1))
    fail<UsageError>("--drafter takes a share from 0 to 1.");
  const std::filesystem::path model = standin::write(options.recipe, options.output, progress_bar("Writing"));
  if (options.acceptance) standin::write_head(model, *options.acceptance);
  fmt::print("{}\n", model.string());
}

}  // namespace

Command standin_command() {
  Command command{"standin", "Write a model with a published layout and random weights",
                  "moraine standin coder-next coder-next.gguf --size full --type IQ2_XS\n"
                  "moraine standin flash-next flash-next.gguf --size full --type Q2_0 --table 1GiB"};
  auto& options = command.keep<StandInArguments>();
  standin::Recipe& recipe = options.recipe;
  command.positional("NAME", recipe.name, "The layout").choices(standin::names()).shown_default("");
  add_output_argument(command, options.output);
  command
      .choice("--size", recipe.size, {{"tiny", Size::kTiny}, {"slice", Size::kSlice}, {"full", Size::kFull}},
              "A slice is four layers of the full shape")
      .value_name("SIZE");
  command
      .choice("--routing", recipe.routing,
              {{"skewed", Routing::kSkewed}, {"uniform", Routing::kUniform}, {"raw", Routing::kRaw}},
              "How experts recur; token t predicts t+1 unless raw")
      .value_name("KIND");
  command.option("--type", options.type, "The experts' type, or a published file's quant name").value_name("TYPE");
  command.option("--layers", recipe.layers, "So many layers; 0 leaves it to the size").value_name("N");
  command
      .custom(
          "--table", [&recipe](const std::string& size) { recipe.table_bytes = parse_size(size); },
          "Shrink the table of n-grams to this size")
      .value_name("SIZE");
  command.flag("--merged", recipe.merged, "Flash-Next's newer layout, with joined matrices");
  command.flag("--tower", recipe.tower, "Also write the vision tower, as mmproj-NAME.gguf");
  command.option("--seed", recipe.seed, "The same seed gives the same bytes").value_name("N");
  command.option("--shards", recipe.shards, "Split the model into so many files").value_name("N");
  command
      .option("--drafter", options.acceptance, "Also write a draft head, which is right for this share of the tokens")
      .value_name("SHARE");
  command.action = [&options] { write(options); };
  return command;
}

}  // namespace moraine::cli
