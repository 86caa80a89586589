#include "server/routes.h"

#include <algorithm>
#include <array>
#include <random>

#include "platform/http.h"
#include "server/dialects/field.h"
#include "server/failures.h"
#include "server/metrics.h"
#include "server/ollama_models.h"
#include "server/page.h"
#include "server/relay.h"
#include "server/utilities.h"

namespace moraine::server {
namespace {

using Kind = ApiError::Kind;

constexpr std::string_view kOneModel = "/v1/models/";

enum class Action {
  kGenerate,
  kCount,
  kModels,
  kModel,
  kHealth,
  kProps,
  kSlots,
  kMetrics,
  kMonitor,
  kMap,
  kEncode,
  kDecode,
  kRender,
  kVersion,
  kTags,
  kLoaded,
  kShow
};

struct Route {
  std::string_view method;
  std::string_view path;
  Action action;
  const Dialect& (*dialect)() = chat_completions;  ///< It also words the errors.
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", Action::kGenerate},
    {"POST", "/v1/completions", Action::kGenerate, completions},
    {"POST", "/v1/responses", Action::kGenerate, responses},
    {"POST", "/v1/messages", Action::kGenerate, messages},
    {"POST", "/v1/messages/count_tokens", Action::kCount, messages},
    {"POST", "/v1/embeddings", Action::kGenerate, embeddings},
    {"GET", "/v1/models", Action::kModels},
    {"GET", kOneModel, Action::kModel},
    {"GET", "/health", Action::kHealth},
    {"GET", "/v1/health", Action::kHealth},
    // llama-server's.
    {"POST", "/chat/completions", Action::kGenerate},
    {"POST", "/completion", Action::kGenerate, llama_completion},
    {"POST", "/completions", Action::kGenerate, llama_completion},
    {"POST", "/infill", Action::kGenerate, llama_infill},
    {"GET", "/models", Action::kModels},
    {"GET", "/props", Action::kProps},
    {"GET", "/slots", Action::kSlots},
    {"GET", "/metrics", Action::kMetrics},
    {"GET", "/monitor", Action::kMonitor},
    {"GET", "/monitor/map", Action::kMap},
    {"POST", "/tokenize", Action::kEncode},
    {"POST", "/detokenize", Action::kDecode},
    {"POST", "/apply-template", Action::kRender},
    // Ollama's.
    {"POST", "/api/chat", Action::kGenerate, ollama_chat},
    {"POST", "/api/generate", Action::kGenerate, ollama_generate},
    {"POST", "/api/embed", Action::kGenerate, ollama_embed},
    {"POST", "/api/embeddings", Action::kGenerate, ollama_embeddings},
    {"POST", "/api/show", Action::kShow, ollama_chat},
    {"GET", "/api/tags", Action::kTags, ollama_chat},
    {"GET", "/api/ps", Action::kLoaded, ollama_chat},
    {"GET", "/api/version", Action::kVersion, ollama_chat},
});

/// Null if there is none.
const Route* find_route(std::string_view path) {
  const auto found = std::ranges::find(kRoutes, path.starts_with(kOneModel) ? kOneModel : path, &Route::path);
  return found == kRoutes.end() ? nullptr : &*found;
}

const Dialect& dialect_of(std::string_view path) {
  const Route* route = find_route(path);
  if (route != nullptr) return route->dialect();
  return path.starts_with("/api/") ? ollama_chat() : chat_completions();
}

http::Response preflight(const http::Request& head) {
  return {.type = "text/plain",
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers", std::string(head.header("access-control-request-headers"))}}};
}

std::string model_name_in(const http::Request& request, const Field* body) {
  if (body != nullptr) {
    // Older clients of Ollama call it `name`.
    if (const Field name = (*body)["model"].otherwise((*body)["name"]); !name.is_blank()) return name.string();
  }
  if (request.path.starts_with(kOneModel)) return platform::unescape(request.path.substr(kOneModel.size()));
  return request.parameter("model");
}

Stamp stamp_for(const ServedModel& model) {
  std::random_device random;
  Stamp stamp{model.name, fmt::format("{:08x}{:08x}{:08x}", random(), random(), random()),
              std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())};
  if (const chat::ImageGate* gate = model.frontend.images())
    stamp.open_image = [gate](std::string file) { return gate->open(std::move(file)); };
  return stamp;
}

void log_failure_at(std::string_view path, int status, const ApiError& error) {
  const Route* route = find_route(path);
  const bool is_polling = route != nullptr && route->method == "GET" && error.kind == Kind::kUnavailable;
  log_failure(route != nullptr ? route->path : "", status, error, is_polling ? log::Level::kDebug : log::Level::kInfo);
}

}  // namespace

Routes::Routes(const Settings& settings, ModelPool& models) : settings_(settings), models_(models) {}

void Routes::screen(const http::Request& head, http::Exchange& exchange) {
  const auto refuse = [&](const Denial& denial) {
    exchange.respond(refusal(head.path, denial.status, denial.message));
  };
  if (const auto denial = check_sender(settings_.access, head)) return refuse(*denial);
  if (const std::string_view origin = head.header("origin"); !origin.empty()) {
    exchange.add_header("Access-Control-Allow-Origin", std::string(origin));
    if (head.method == "OPTIONS") return exchange.respond(preflight(head));
  }
  const std::string_view method = head.method == "HEAD" ? std::string_view("GET") : std::string_view(head.method);
  // The page holds no secret, and it is what asks for the key.
  if (const auto file = page_file(head.path); file && method == "GET") return exchange.respond(*file);
  const Route* route = find_route(head.path);
  if (route == nullptr || route->action != Action::kHealth) {
    if (const auto denial = check_key(settings_.access, head)) return refuse(*denial);
  }
  if (route == nullptr)
    return refuse({404, "There is no such path. Chats go to /v1/chat/completions or /v1/messages."});
  if (route->method != method) {
    exchange.add_header("Allow", std::string(route->method));
    refuse({405, fmt::format("This path takes {} requests.", route->method)});
  }
}

void Routes::handle(http::Request& request, http::Exchange& exchange) {
  const Route& route = *find_route(request.path);
  ParsedBody parsed;
  try {
    if (route.action == Action::kGenerate) return generate(request, exchange, parsed);
    exchange.respond(route.method == "POST" ? answer_from_body(request) : answer_at_once(request));
  } catch (const std::exception& cause) {
    const ApiError error = as_api_error(cause);
    log_failure_at(request.path, error.status(), error);
    if (exchange.has_begun() && parsed.writer)
      return exchange.stream(parsed.writer->fail(error), route.dialect().stream_type());
    exchange.respond(response_to(error, route.dialect()));
  }
}

http::Response Routes::refusal(std::string_view path, int status, const std::string& message) const {
  const ApiError error = as_api_error(status, message);
  log_failure_at(path, status, error);
  http::Response response = response_to(error, dialect_of(path));
  response.status = status;
  return response;
}

http::Response Routes::answer_at_once(const http::Request& request) const {
  const Action action = find_route(request.path)->action;
  switch (action) {
    case Action::kModels:
      return {.body = model_list_body(model_cards())};
    case Action::kHealth:
      if (!models_.switches()) started_status(*models_.find({}));
      return {.body = R"({"status":"ok"})"};
    case Action::kVersion:
      return {.body = ollama::version_body(settings_.version)};
    case Action::kTags:
      return {.body = ollama::tags_body(models_)};
    case Action::kLoaded:
      return {.body = ollama::ps_body(models_)};
    default:
      break;
  }
  const std::shared_ptr<ServedModel> model = model_for(request);
  switch (action) {
    case Action::kModel:
      return {.body = model_body({model->name, unix_time_of(model->file->path()), started_status(*model).context})};
    case Action::kProps:
      return {.body = props_body(settings_, *model, started_status(*model))};
    case Action::kSlots:
      return {.body = slots_body(model->slots, started_status(*model))};
    case Action::kMetrics:
      return {.body = metrics_text(model->host.status()), .type = "text/plain; version=0.0.4"};
    default:
      return {.body = model->monitor.document(action == Action::kMap)};
  }
}

http::Response Routes::answer_from_body(const http::Request& request) const {
  const Route& route = *find_route(request.path);
  const Document document(request.body);
  const Field body = document.root();
  const std::shared_ptr<ServedModel> model = model_for(request, &body);
  const chat::Frontend& frontend = model->frontend;
  const auto prompt = [&] { return route.dialect().parse(body, stamp_for(*model)).request.prompt; };
  switch (route.action) {
    case Action::kCount:
      return {.body = token_count_body(static_cast<int>(frontend.encode(prompt()).tokens.size()))};
    case Action::kEncode:
      return {.body = tokenize_body(frontend.tokenizer(), body)};
    case Action::kDecode:
      return {.body = detokenize_body(frontend.tokenizer(), body)};
    case Action::kShow:
      return {.body = ollama::show_body(*model)};
    default:
      return {.body = prompt_body(frontend.render(std::get<Conversation>(prompt())))};
  }
}

void Routes::generate(http::Request& request, http::Exchange& exchange, ParsedBody& parsed) {
  const Route& route = *find_route(request.path);
  std::shared_ptr<ServedModel> model;
  {
    const Document document(request.body);
    const Field body = document.root();
    model = model_for(request, &body);
    parsed = route.dialect().parse(body, stamp_for(*model));
  }
  std::string().swap(request.body);
  Relay{*model, route.dialect(), route.path, exchange, settings_.keep_alive, is_closing_}.run(parsed);
}

std::shared_ptr<ServedModel> Routes::model_for(const http::Request& request, const Field* body) const {
  return models_.find(models_.switches() ? model_name_in(request, body) : "");
}

ModelHost::Status Routes::started_status(const ServedModel& model) const {
  ModelHost::Status status = model.host.status();
  if (models_.switches()) return status;
  if (status.loads == 0) throw ApiError(Kind::kUnavailable, "The model is loading.");
  if (!status.is_healthy()) throw ApiError(Kind::kUnavailable, "The model cannot answer now. The log has the cause.");
  return status;
}

std::vector<ModelCard> Routes::model_cards() const {
  std::vector<ModelCard> cards;
  for (const ModelEntry& model : models_.list())
    cards.push_back({model.name, model.modified, model.served ? started_status(*model.served).context : 0});
  return cards;
}

}  // namespace moraine::server
