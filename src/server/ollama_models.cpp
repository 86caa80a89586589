#include "server/ollama_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "platform/digest.h"
#include "server/dialects/json_text.h"

namespace moraine::server::ollama {
namespace {

/// Clients choose their features by the version. This is the latest of Ollama's whose API these routes have.
constexpr std::string_view kApiVersion = "0.12.11";
constexpr std::string_view kNever = "9999-12-31T00:00:00Z";

std::string architecture_of(const ServedModel& model) {
  return model.file->metadata().get<std::string>("general.architecture");
}

uint64_t parameters_of(const gguf::Reader& file) {
  uint64_t parameters = 0;
  for (const gguf::Tensor& tensor : file.tensors()) parameters += tensor.values();
  return parameters;
}

/// The format that most of the weights have.
std::string_view quantisation_of(const gguf::Reader& file) {
  std::map<quant::Type, uint64_t> values = {{quant::Type::F32, 0}};
  for (const gguf::Tensor& tensor : file.tensors()) values[tensor.type] += tensor.values();
  return quant::info(std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->first).name;
}

/// `model` is null if it is not open. Reading every header would make a list slow.
JsonText details_of(const ServedModel* model) {
  JsonText details = JsonText::object({{"parent_model", ""}, {"format", "gguf"}});
  if (model == nullptr) return details.add("family", "").add("parameter_size", "").add("quantization_level", "");
  const auto parameters = static_cast<double>(parameters_of(*model->file));
  return details.add("family", architecture_of(*model))
      .add("families", JsonText::array({architecture_of(*model)}))
      .add("parameter_size",
           parameters < 1e9 ? fmt::format("{:.2f}M", parameters / 1e6) : fmt::format("{:.1f}B", parameters / 1e9))
      .add("quantization_level", quantisation_of(*model->file));
}

/// The digest tells models and their versions apart. It is not that of the weights, which would take minutes to read.
JsonText entry_of(const ModelEntry& model) {
  const std::string identity = fmt::format("{} {} {}", model.bytes, model.modified, model.name);
  const auto digest = platform::sha256(std::as_bytes(std::span(identity)));
  return JsonText::object({{"name", model.name},
                           {"model", model.name},
                           {"size", model.bytes},
                           {"digest", fmt::format("{:02x}", fmt::join(digest, ""))},
                           {"details", details_of(model.served.get())}});
}

JsonText capabilities_of(const chat::Frontend& frontend) {
  if (frontend.embedding_width() > 0) return JsonText::array({"embedding"});
  JsonText capabilities = JsonText::array({"completion"});
  if (frontend.tokenizer().infill().is_usable()) capabilities.push("insert");
  if (!frontend.chat_template()) return capabilities;
  capabilities.push("tools");
  if (frontend.images() != nullptr) capabilities.push("vision");
  return frontend.renderer().format().thinks ? capabilities.push("thinking") : capabilities;
}

/// The file's single values. Clients size their prompts by the context's length, so that is the server's once known.
JsonText info_of(const ServedModel& model) {
  const std::string context_key = architecture_of(model) + ".context_length";
  const int context = model.host.status().context;
  JsonText info = JsonText::object({{"general.parameter_count", parameters_of(*model.file)}});
  if (context > 0) info.add(context_key, context);
  for (const auto& entry : model.file->metadata().entries()) {
    const std::string& key = entry.first;
    if (key == "general.parameter_count" || key.starts_with("tokenizer.chat_template") ||
        (key == context_key && context > 0))
      continue;
    const auto add = [&]<class Value>(const Value& value) {
      if constexpr (!gguf::kIsArray<Value>) info.add(key, value);
    };
    std::visit(add, entry.second);
  }
  return info;
}

}  // namespace

std::string version_body(std::string_view own_version) {
  return JsonText::object({{"version", kApiVersion}, {"moraine", own_version}}).text();
}

std::string tags_body(ModelPool& models) {
  JsonText list = JsonText::array();
  for (const ModelEntry& model : models.list())
    list.push(entry_of(model).add("modified_at", timestamp(model.modified)));
  return JsonText::object({{"models", list}}).text();
}

std::string ps_body(ModelPool& models) {
  JsonText list = JsonText::array();
  for (const ModelEntry& model : models.list()) {
    const ModelHost::Status status = model.served ? model.served->host.status() : ModelHost::Status();
    if (!status.is_loaded) continue;
    const std::shared_ptr<const engine::Inventory> inventory = model.served->host.inventory();
    const uint64_t on_gpu = inventory->has_gpu ? inventory->dense_bytes + status.scheduler.expert_cache_bytes : 0;
    list.push(entry_of(model)
                  .add("expires_at", kNever)
                  .add("size_vram", std::min(on_gpu, model.bytes))
                  .add("context_length", status.context));
  }
  return JsonText::object({{"models", list}}).text();
}

std::string show_body(const ServedModel& model) {
  return JsonText::object({{"modified_at", timestamp(unix_time_of(model.file->path()))},
                           {"template", model.frontend.chat_template().value_or("")},
                           {"parameters", ""},
                           {"details", details_of(&model)},
                           {"model_info", info_of(model)},
                           {"capabilities", capabilities_of(model.frontend)}})
      .text();
}

}  // namespace moraine::server::ollama
