#include "cli/clients.h"

#include <algorithm>
#include <array>

#include "cli/client_parts.h"
#include "plan/stage_plan.h"

namespace moraine::cli {
namespace {

using namespace client_parts;

// Claude Code

constexpr auto kClaudeVariables = std::to_array<std::pair<const char*, const char*>>({
    {"CLAUDE_CODE_USE_ANTHROPIC_AWS", kSendsPrompts},
    {"CLAUDE_CODE_USE_BEDROCK", kSendsPrompts},
    {"CLAUDE_CODE_USE_FOUNDRY", kSendsPrompts},
    {"CLAUDE_CODE_USE_GATEWAY", kSendsPrompts},
    {"CLAUDE_CODE_USE_MANTLE", kSendsPrompts},
    {"CLAUDE_CODE_USE_VERTEX", kSendsPrompts},
    {"ANTHROPIC_UNIX_SOCKET", kSendsPrompts},
    {"OTEL_LOG_RAW_API_BODIES", kSendsPrompts},
    {"OTEL_LOG_USER_PROMPTS", kSendsPrompts},
    {"ANTHROPIC_CUSTOM_HEADERS", kSendsKey},
});

fs::path claude_code_file() { return folder_of_client("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"; }

Paths claude_code_stronger_files() {
  return {".claude/settings.json", ".claude/settings.local.json", "/etc/claude-code/managed-settings.json"};
}

std::vector<std::string> claude_code_variables() {
  std::vector<std::string> names(kClaudeVariables.size());
  std::ranges::transform(kClaudeVariables, names.begin(), [](const auto& entry) { return entry.first; });
  return names;
}

/// Claude Code compacts once less of the context is free than its output limit and 13,000 tokens, and its instructions
/// and tools take 20,000. One answer gets two fifths of what is left, and the conversation the rest.
int claude_code_output_limit(int context) {
  constexpr int kFixedTokens = 33000;
  constexpr int kShortestAnswer = 4096;
  return std::clamp((context - kFixedTokens) / 5 * 2, kShortestAnswer, kLongestAnswer);
}

ClientSettings claude_code(const Endpoint& endpoint) {
  ClientSettings settings;
  const auto set = [&](const char* variable, const std::string& value) {
    settings.push_back({{"env", variable}, value});
  };
  set("ANTHROPIC_BASE_URL", endpoint.url);
  set("ANTHROPIC_AUTH_TOKEN", endpoint.key.value_or(kNoKey));
  set("ANTHROPIC_API_KEY", "");  // A key for Anthropic in the user's shell would be sent too.
  // Subagents and background tasks ask for a family, whose name a server with several models does not know.
  for (const char* use : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                          "ANTHROPIC_DEFAULT_HAIKU_MODEL"})
    set(use, endpoint.model);
  // Each tool that a search loads changes the start of the prompt, so all of it is prefilled again.
  set("ENABLE_TOOL_SEARCH", "false");
  if (endpoint.context) {
    set("CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(*endpoint.context));
    set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(claude_code_output_limit(*endpoint.context)));
  }
  for (const char* limit : {"API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"})
    set(limit, std::to_string(kPatienceMilliseconds));
  for (const char* traffic :
       {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING", "DISABLE_TELEMETRY"})
    set(traffic, "1");
  settings.push_back({{"skipWebFetchPreflight"}, true});  // That check tells Anthropic each host that is fetched.
  return settings;
}

Leaks claude_code_leaks(const Json& settings) {
  Leaks leaks;
  for (const auto& [variable, effect] : kClaudeVariables) {
    if (is_on(value_at(settings, {"env", variable}))) leaks.push_back({{"env", variable}, effect});
  }
  if (is_on(member(settings, "apiKeyHelper"))) leaks.push_back({{"apiKeyHelper"}, kSendsKey});
  return leaks;
}

// Codex

fs::path codex_file() { return folder_of_client("CODEX_HOME", ".codex") / "config.toml"; }

Paths codex_stronger_files() { return {".codex/config.toml", "/etc/codex/managed_config.toml"}; }

ClientSettings codex(const Endpoint& endpoint) {
  const auto provider = [](document::KeyPath path, const Json& value) {
    path.insert(path.begin(), {"model_providers", kProvider});
    return ClientSetting{path, value};
  };
  ClientSettings settings{{{"model"}, endpoint.model},
                          {{"model_provider"}, kProvider},
                          provider({"name"}, "Moraine"),
                          provider({"base_url"}, endpoint.url + "/v1"),
                          provider({"stream_idle_timeout_ms"}, kPatienceMilliseconds),
                          provider({"http_headers", "Authorization"}, "Bearer " + endpoint.key.value_or(kNoKey)),
                          // The other ways to give a provider a key.
                          provider({"env_key"}, nullptr),
                          provider({"env_http_headers", "Authorization"}, nullptr),
                          provider({"experimental_bearer_token"}, nullptr),
                          provider({"requires_openai_auth"}, nullptr),
                          // What Codex would send to OpenAI or ask of it.
                          {{"check_for_update_on_startup"}, false},
                          {{"analytics", "enabled"}, false},
                          {{"feedback", "enabled"}, false},
                          {{"features", "apps"}, false},
                          {{"features", "plugins"}, false},
                          {.path = {"otel", "metrics_exporter"}, .value = "none", .yields = true}};
  if (endpoint.context) {
    settings.push_back({{"model_context_window"}, *endpoint.context});
    // Codex's own margin of a tenth is less than one answer and one tool result may take.
    settings.push_back({{"model_auto_compact_token_limit"}, *endpoint.context - *endpoint.context / 4});
  }
  return settings;
}

Leaks codex_leaks(const Json& settings) {
  Leaks leaks;
  if (const Json& profile = member(settings, "profile"); profile.is_string()) {
    const document::KeyPath path = {"profiles", profile.get<std::string>(), "model_provider"};
    if (const Json& provider = value_at(settings, path); !provider.is_null() && provider != kProvider)
      leaks.push_back({path, kSendsPrompts});
  }
  if (const document::KeyPath path = {"otel", "log_user_prompt"}; is_on(value_at(settings, path)))
    leaks.push_back({path, kSendsPrompts});
  if (const document::KeyPath path = {"model_providers", kProvider, "auth"}; is_on(value_at(settings, path)))
    leaks.push_back({path, kSendsKey});
  return leaks;
}

// OpenCode

fs::path opencode_file() { return known(platform::xdg_config_folder()) / "opencode" / "opencode.json"; }

Paths opencode_stronger_files() {
  Paths files = {platform::xdg_config_folder().value_or("") / "opencode" / "opencode.jsonc",
                 platform::environment_variable("OPENCODE_CONFIG")};
  for (const fs::path folder : {"", ".opencode"})
    files.insert(files.end(), {folder / "opencode.json", folder / "opencode.jsonc"});
  return files;
}

ClientSettings opencode(const Endpoint& endpoint) {
  const auto provider = [](document::KeyPath path, const Json& value) {
    path.insert(path.begin(), {"provider", kProvider});
    return ClientSetting{path, value};
  };
  const std::string model = fmt::format("{}/{}", kProvider, endpoint.model);
  ClientSettings settings{{{"model"}, model},
                          {{"small_model"}, model},  // It writes titles, and by default is a hosted one.
                          {{"autoupdate"}, false},
                          {{"share"}, "disabled"},
                          provider({"npm"}, "@ai-sdk/openai-compatible"),
                          provider({"name"}, "Moraine"),
                          provider({"options", "baseURL"}, endpoint.url + "/v1"),
                          provider({"options", "apiKey"}, endpoint.key.value_or(kNoKey)),
                          provider({"options", "headers", "Authorization"}, nullptr),
                          provider({"options", "timeout"}, false),
                          provider({"options", "headerTimeout"}, kPatienceMilliseconds),
                          provider({"options", "chunkTimeout"}, kPatienceMilliseconds),
                          provider({"models", endpoint.model, "name"},
                                   endpoint.model == Endpoint().model ? "Local model" : endpoint.model)};
  // Without this OpenCode withholds images.
  const Json modalities = {{"input", Json::array({"text", "image"})}, {"output", Json::array({"text"})}};
  if (endpoint.takes_images) settings.push_back(provider({"models", endpoint.model, "modalities"}, modalities));
  if (endpoint.context) {
    // Without a limit OpenCode never shortens a conversation. It keeps the answer's share of the context free.
    settings.push_back(provider({"models", endpoint.model, "limit", "context"}, *endpoint.context));
    settings.push_back(provider({"models", endpoint.model, "limit", "output"}, output_limit(*endpoint.context)));
  }
  return settings;
}

Leaks opencode_leaks(const Json& settings) {
  Leaks leaks;
  for (const char* kind : {"agent", "command", "mode"}) {
    for (const auto& entry : member(settings, kind).items()) {
      const Json& model = member(entry.value(), "model");
      if (model.is_string() && !model.get<std::string>().starts_with(fmt::format("{}/", kProvider)))
        leaks.push_back({{kind, entry.key(), "model"}, kSendsPrompts});
    }
  }
  for (const auto& [list, should_have_it] : {std::pair("enabled_providers", true), {"disabled_providers", false}}) {
    const Json& names = member(settings, list);
    if (names.is_array() && (std::ranges::count(names, Json(kProvider)) > 0) != should_have_it)
      leaks.push_back({{list}, kSendsPrompts});
  }
  if (is_on(value_at(settings, {"env", "OPENCODE_CONFIG_CONTENT"})))
    leaks.push_back({{"env", "OPENCODE_CONFIG_CONTENT"}, "outranks every file, and may name another service"});
  return leaks;
}

}  // namespace

std::vector<Client> clients() {
  std::vector<Client> all = {{"claude-code", kJsonFile, plan::kAgentContext, claude_code_file,
                              claude_code_stronger_files, claude_code_variables(), claude_code, claude_code_leaks},
                             {"codex", kTomlFile, 32768, codex_file, codex_stronger_files, {}, codex, codex_leaks},
                             {"opencode",
                              kJsonFile,
                              32768,
                              opencode_file,
                              opencode_stronger_files,
                              {"OPENCODE_CONFIG_CONTENT"},
                              opencode,
                              opencode_leaks}};
  for (Client& client : editor_clients()) all.push_back(std::move(client));
  return all;
}

}  // namespace moraine::cli
