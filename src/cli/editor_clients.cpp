#include <array>

#include "cli/client_jsonc.h"
#include "cli/client_parts.h"
#include "cli/client_yaml.h"

namespace moraine::cli::client_parts {
namespace {

/// These clients get by with little, but assume far more or far less unless they are told.
constexpr int kEditorContext = 16384;
constexpr int kPatienceSeconds = kPatienceMilliseconds / 1000;

int context_of(const Endpoint& endpoint) { return endpoint.context.value_or(kEditorContext); }

Paths no_files() { return {}; }
Leaks no_leaks(const Json& /*settings*/) { return {}; }

// aider

constexpr const char* kAiderFile = ".aider.conf.yml";
constexpr std::array kAiderVariables = {"AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL",
                                        "AIDER_OPENAI_API_BASE", "OPENAI_BASE_URL"};

fs::path aider_file() { return known(platform::home_folder()) / kAiderFile; }

/// The file at the root of the Git repository, and that in the current folder.
Paths aider_stronger_files() {
  fs::path root = fs::current_path();
  while (root.has_relative_path() && !fs::exists(root / ".git")) root = root.parent_path();
  if (!fs::exists(root / ".git") || root == fs::current_path()) return {kAiderFile};
  return {root / kAiderFile, kAiderFile};
}

std::string aider_model(const Endpoint& endpoint) { return "openai/" + endpoint.model; }

ClientSettings aider(const Endpoint& endpoint) {
  return {{{"model"}, aider_model(endpoint)},
          {{"weak-model"}, aider_model(endpoint)},  // It writes commit messages and summaries.
          {{"editor-model"}, aider_model(endpoint)},
          {{"openai-api-base"}, endpoint.url + "/v1"},
          {{"openai-api-key"}, endpoint.key.value_or(kNoKey)},
          {{"timeout"}, kPatienceSeconds},
          {{"analytics"}, false},
          {{"check-update"}, false},
          // Otherwise its library downloads a price list at each start.
          {.path = {"set-env"}, .value = "LITELLM_LOCAL_MODEL_COST_MAP=True", .yields = true}};
}

/// aider also downloads a price list for a model that it does not find here.
ClientSettings aider_metadata(const Endpoint& endpoint) {
  const auto fact = [&](const char* key, const Json& value) {
    return ClientSetting{{aider_model(endpoint), key}, value};
  };
  const int output = output_limit(context_of(endpoint));
  return {fact("litellm_provider", "openai"),
          fact("mode", "chat"),
          fact("max_input_tokens", context_of(endpoint) - output),
          fact("max_output_tokens", output),
          fact("input_cost_per_token", 0),
          fact("output_cost_per_token", 0)};
}

Leaks aider_leaks(const Json& settings) {
  Leaks leaks;
  for (const char* variable : kAiderVariables) {
    if (is_on(value_at(settings, {"env", variable}))) leaks.push_back({{"env", variable}, kSendsPrompts});
  }
  if (is_on(value_at(settings, {"env", "AIDER_OPENAI_API_KEY"})))
    leaks.push_back({{"env", "AIDER_OPENAI_API_KEY"}, kSendsKey});
  return leaks;
}

std::vector<std::string> aider_variables() {
  std::vector<std::string> names(kAiderVariables.begin(), kAiderVariables.end());
  names.emplace_back("AIDER_OPENAI_API_KEY");
  return names;
}

// Continue

/// Continue adds the models of every file in this folder to its own `config.yaml`. JSON is YAML too.
fs::path continue_file() { return folder_of_client("CONTINUE_GLOBAL_DIR", ".continue") / "models" / "moraine.yaml"; }

ClientSettings continue_models(const Endpoint& endpoint) {
  Json model = {{"name", endpoint.model + " (Moraine)"},
                {"provider", "openai"},
                {"model", endpoint.model},
                {"apiBase", endpoint.url + "/v1"},
                {"apiKey", endpoint.key.value_or(kNoKey)},
                {"roles", endpoint.embeds ? Json::array({"embed"}) : Json::array({"chat", "edit", "apply"})}};
  if (!endpoint.embeds) {
    model["capabilities"] = Json::array({"tool_use"});
    model["defaultCompletionOptions"] = {{"contextLength", context_of(endpoint)},
                                         {"maxTokens", output_limit(context_of(endpoint))}};
  }
  if (const std::vector<std::string>& tokens = endpoint.infill_tokens; !endpoint.embeds && !tokens.empty()) {
    model["roles"].push_back("autocomplete");
    model["promptTemplates"]["autocomplete"] = tokens[0] + "{{{prefix}}}" + tokens[1] + "{{{suffix}}}" + tokens[2];
  }
  return {{{"name"}, "Moraine"}, {{"version"}, "1.0.0"}, {{"schema"}, "v1"}, {{"models"}, Json::array({model})}};
}

// Cline

fs::path cline_file() { return folder_of_client("CLINE_DATA_DIR", ".cline/data") / "settings" / "providers.json"; }

ClientSettings cline(const Endpoint& endpoint) {
  const auto provider = [](const char* key, const Json& value) {
    return ClientSetting{{"providers", kProvider, "settings", key}, value};
  };
  return {{.path = {"version"}, .value = 1, .yields = true},
          {{"lastUsedProvider"}, kProvider},
          provider("provider", kProvider),
          provider("protocol", "openai-chat"),
          provider("client", "openai-compatible"),
          provider("baseUrl", endpoint.url + "/v1"),
          provider("apiKey", endpoint.key.value_or(kNoKey)),
          provider("auth", nullptr),
          provider("model", endpoint.model),
          provider("contextWindow", context_of(endpoint)),
          provider("maxTokens", output_limit(context_of(endpoint))),
          provider("timeout", kPatienceMilliseconds),
          // Cline takes the whole file for empty if an entry has no date.
          {.path = {"providers", kProvider, "updatedAt"}, .value = "2026-01-01T00:00:00.000Z", .yields = true}};
}

ClientSettings cline_preferences(const Endpoint& /*endpoint*/) {
  return {{{"telemetryOptOut"}, true}, {{"autoUpdateEnabled"}, false}};
}

// Zed

/// Zed's names for the layouts of fill-in-the-middle, by their first token.
constexpr auto kZedPromptFormats =
    std::to_array<std::pair<std::string_view, const char*>>({{"<|fim_prefix|>", "qwen"},
                                                             {"<fim_prefix>", "star_coder"},
                                                             {"<｜fim▁begin｜>", "deepseek_coder"},
                                                             {"<|code_prefix|>", "glm"}});

fs::path zed_file() { return known(platform::config_folder()) / "zed" / "settings.json"; }

void add_zed_predictions(ClientSettings& settings, const Endpoint& endpoint) {
  constexpr const char* kKind = "open_ai_compatible_api";
  for (const auto& [token, format] : kZedPromptFormats) {
    if (endpoint.infill_tokens.empty() || endpoint.infill_tokens[0] != token) continue;
    settings.insert(settings.end(), {{{"edit_predictions", "provider"}, kKind},
                                     {{"edit_predictions", kKind, "api_url"}, endpoint.url + "/v1/completions"},
                                     {{"edit_predictions", kKind, "model"}, endpoint.model},
                                     {{"edit_predictions", kKind, "prompt_format"}, format}});
    return;
  }
  // By default they come from Zed's own service.
  settings.push_back({.path = {"edit_predictions", "provider"}, .value = "none", .yields = true});
}

ClientSettings zed(const Endpoint& endpoint) {
  const Json abilities = {
      {"tools", true}, {"images", endpoint.takes_images}, {"parallel_tool_calls", true}, {"prompt_cache_key", false}};
  const Json model = {{"name", endpoint.model},
                      {"max_tokens", context_of(endpoint)},
                      {"max_output_tokens", output_limit(context_of(endpoint))},
                      {"capabilities", abilities}};
  ClientSettings settings = {
      {{"language_models", "openai_compatible", kProvider, "api_url"}, endpoint.url + "/v1"},
      {{"language_models", "openai_compatible", kProvider, "available_models"}, Json::array({model})},
      {{"agent", "default_model", "provider"}, kProvider},
      {{"agent", "default_model", "model"}, endpoint.model},
      {{"telemetry", "diagnostics"}, false},
      {{"telemetry", "metrics"}, false}};
  add_zed_predictions(settings, endpoint);
  return settings;
}

Leaks zed_leaks(const Json& settings) {
  Leaks leaks;
  for (const char* use : {"inline_assistant_model", "commit_message_model", "thread_summary_model", "subagent_model"}) {
    if (const Json& provider = value_at(settings, {"agent", use, "provider"});
        !provider.is_null() && provider != kProvider)
      leaks.push_back({{"agent", use, "provider"}, kSendsPrompts});
  }
  const Json& predictor = value_at(settings, {"edit_predictions", "provider"});
  if (predictor != "none" && predictor != "open_ai_compatible_api" && !predictor.is_null())
    leaks.push_back({{"edit_predictions", "provider"}, kSendsPrompts});
  return leaks;
}

}  // namespace

std::vector<Client> editor_clients() {
  return {{"aider", kFlatYamlFile, kEditorContext, aider_file, aider_stronger_files, aider_variables(), aider,
           aider_leaks, CompanionFile{".aider.model.metadata.json", aider_metadata}},
          {"continue",
           kJsonFile,
           kEditorContext,
           continue_file,
           no_files,
           {},
           continue_models,
           no_leaks,
           {},
           "Choose the model for each role in Continue's settings, and turn off its telemetry there.",
           true},
          {"cline",
           kJsonFile,
           2 * kEditorContext,
           cline_file,
           no_files,
           {},
           cline,
           no_leaks,
           CompanionFile{"global-settings.json", cline_preferences},
           "Cline's command line uses this now. In an editor, choose the provider Moraine in Cline's settings."},
          {"zed",
           kJsoncFile,
           2 * kEditorContext,
           zed_file,
           no_files,
           {},
           zed,
           zed_leaks,
           {},
           "Zed keeps no keys in that file. Enter the server's key, or any word if it has none, for the provider "
           "moraine in its AI settings."}};
}

}  // namespace moraine::cli::client_parts
