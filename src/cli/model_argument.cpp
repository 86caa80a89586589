#include "cli/model_argument.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "chat/mmproj.h"
#include "cli/progress_bar.h"
#include "models/architectures.h"

namespace moraine::cli {
namespace {

void follow_draft_option(Command& command, hub::Options& options) {
  if (command.find("draft") == nullptr) add_draft_option(command, command.keep<engine::drafting::Settings>());
  Option& option = *std::ranges::find(command.options, "draft", &Option::key);
  const auto follow = [&options](const std::string& text) { options.wants_drafter = text == "auto" || text == "mtp"; };
  options.can_use_drafter = models::may_have_draft_head;
  follow(option.default_text);
  option.parse = [follow, parse = option.parse](const std::string& text) {
    parse(text);
    follow(text);
  };
}

}  // namespace

void add_draft_option(Command& command, engine::drafting::Settings& settings) {
  const auto parse = [&settings](const std::string& text) { settings.choose(text); };
  command.custom("--draft", parse, "What drafts tokens for the model to verify, or the .gguf file of a draft head")
      .value_name("MODE")
      .choices({"auto", "off", "lookup", "mtp"})
      .shown_default(settings.name())
      .is_path = true;
}

void add_folder_options(Command& command, hub::Options& options) {
  command.takes_settings = true;
  command.option("--models-dir", options.models_dir, "Where pulled models are kept")
      .value_name("FOLDER")
      .shown_default("~/.cache/moraine/models");
  command.option("--hf-home", options.hf_home, "The folder of Hugging Face's own tools")
      .value_name("FOLDER")
      .shown_default("~/.cache/huggingface")
      .environment("HF_HOME");
  command.option("--hf-cache", options.hf_cache, "Their downloads, which are not repeated; by default hub in --hf-home")
      .value_name("FOLDER")
      .environment("HF_HUB_CACHE")
      .environment("HUGGINGFACE_HUB_CACHE");
}

void add_hub_options(Command& command, hub::Options& options) {
  add_folder_options(command, options);
  follow_draft_option(command, options);
  command.option("--hf-endpoint", options.endpoint, "Hugging Face or a mirror of it")
      .value_name("URL")
      .environment("HF_ENDPOINT");
  command.option("--hf-token", options.token, "Access token for gated and private repositories")
      .value_name("TOKEN")
      .environment("HF_TOKEN")
      .environment("HUGGING_FACE_HUB_TOKEN")
      .secret();
  command.option("--ca-bundle", options.ca_bundle, "Certificates to trust for downloads")
      .value_name("FILE")
      .environment("CURL_CA_BUNDLE")
      .environment("SSL_CERT_FILE");
}

void add_output_argument(Command& command, std::filesystem::path& path) {
  const auto parse = [&path](const std::string& text) {
    if (!lower_case(text).ends_with(".gguf")) fail<UsageError>("the name \"{}\" must end in .gguf.", text);
    path = text;
  };
  command.custom("OUT", parse, "The GGUF file to write or replace").required();
}

void add_default_model_option(Command& command, std::string& name) {
  command.option("--default-model", name, "The model of a request that names none; as a setting, also of a command")
      .value_name("MODEL")
      .is_model = true;
}

hub::Options with_progress_bars(hub::Options options) {
  options.begin_step = [](const std::string& step, const std::string& subject) {
    log::info("{} {}", step, printable(subject));
    return progress_bar(step);
  };
  return options;
}

std::filesystem::path resolve_model(const std::string& model, const hub::Options& options) {
  return hub::resolve(model, with_progress_bars(options));
}

void ModelArgument::add_to(Command& command) {
  command
      .positional("MODEL", name,
                  "A GGUF file or folder, a name from \"moraine list\" or \"moraine models\", or owner/repo[:quant]")
      .is_model = true;
  add_hub_options(command, hub);
}

void ModelArgument::add_mmproj_option(Command& command) {
  const auto parse = [this](const std::string& text) {
    if (text != "auto" && text != "off" && !lower_case(text).ends_with(".gguf"))
      fail<UsageError>("\"{}\" is not auto, off or a .gguf file.", text);
    mmproj = text;
    hub.wants_mmproj = [is_auto = text == "auto"](const std::string& architecture) {
      return is_auto && chat::may_have_tower(architecture);
    };
  };
  parse(mmproj);
  command.custom("--mmproj", parse, "The .gguf file with the vision tower; auto takes the one beside the model")
      .value_name("FILE")
      .choices({"auto", "off"})
      .shown_default(mmproj)
      .is_path = true;
}

}  // namespace moraine::cli
