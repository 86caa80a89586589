#include "cli/estimates.h"

#include "cli/machine_file.h"

namespace moraine::cli {

plan::ModelSizes estimate_sizes(const hub::CatalogueEntry& entry, compute::KvType kv_type) {
  const hub::CatalogueModel& model = entry.model;
  const uint64_t layers = model.layers;
  const uint64_t table_weights = uint64_t{1} * model.vocabulary * model.width;
  const uint64_t expert_weights = uint64_t{3} * model.width * model.expert_width;
  const uint64_t one_expert = model.experts == 0 ? 0 : entry.expert_bytes / layers / model.experts;

  // Small models use their embedding as the head.
  const uint64_t tables = model.purpose == hub::Purpose::kTrial || model.purpose == hub::Purpose::kEmbedding ? 1 : 2;
  const uint64_t kv_values = compute::kPageTokens * model.kv_bytes / sizeof(uint16_t);
  const plan::LayerSizes layer = {
      .dense_bytes = (entry.weight_bytes() - entry.expert_bytes - tables * entry.embedding_bytes) / layers,
      .page_bytes = quant::size_of(compute::format_of(kv_type), kv_values) / layers,
      .recurrent_bytes = model.recurrent_bytes / layers,
      .expert_bytes = entry.expert_bytes / layers,
      .selected_bytes = model.experts_used * one_expert,
      .products =
          (model.parameters - tables * table_weights) / layers - (model.experts - model.experts_used) * expert_weights};

  const uint64_t floats_a_row = 8 * model.width + uint64_t{1} * model.experts_used * (model.width + model.expert_width);
  return {.layers = std::vector(layers, layer),
          .head = {.dense_bytes = entry.embedding_bytes},
          .width = model.width,
          .vocabulary = model.vocabulary,
          .context = model.context,
          .host_bytes = entry.embedding_bytes,
          .row_bytes = sizeof(float) * floats_a_row,
          .least_cache_bytes = one_expert,
          .exchange_bytes = sizeof(float) * (plan::kMaxSharedRows * 3 / 2 + plan::kMaxHostSelected) * model.width,
          .embedding_bytes = entry.embedding_bytes};
}

plan::Machine machine_for_estimates(const std::optional<std::filesystem::path>& file,
                                    const placement::Settings& settings) {
  if (file) return read_machine_file(*file)[0].machine;
  const std::unique_ptr<compute::Cpu> cpu = compute::open_cpu(settings.cpu);
  probe::Prober prober(*cpu, settings, settings.gpu, settings.probes);
  prober.time_processors({});
  return prober.machine();
}

}  // namespace moraine::cli
