#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "engine/drafting/heads.h"
#include "engine/drafting/lookup.h"
#include "engine/rank_worker.h"
#include "plan/pass_buffers.h"

namespace moraine::engine {
namespace {

std::unique_ptr<placement::Placement> place_model(const gguf::Reader& file, const Settings& settings, ModelSpec& spec) {
  return spec.fit([&](const models::Layout& layout) {
    if (ranks::World* world = settings.placement.world) open_on_workers(*world, file, settings.kv_type);
    placement::Planned planned =
        placement::plan_here(settings.placement, layout, settings.context, placement::Rigour::kForLoading);
    spec.approve(planned, settings.placement, settings.context);
    return std::make_unique<placement::Placement>(settings.placement, layout, std::move(planned));
  });
}

StateSizes state_sizes_of(const plan::Plan& plan, const models::Layout& layout) {
  StateSizes sizes = {plan.context};
  for (const plan::StagePlan& stage : plan.stages) {
    const plan::LayerSizes layers = layout.sum(stage.first_layer, stage.layers);
    sizes.table.push_back(plan::page_table_bytes(plan.context));
    sizes.page.push_back(layers.page_bytes);
    sizes.recurrent.push_back(layers.recurrent_bytes);
  }
  return sizes;
}

int choose_chunk(const plan::Plan& plan, const Settings& settings) {
  if (!settings.prompt_chunk) return plan.window;
  if (*settings.prompt_chunk > plan.window) {
    log::info("Prefill chunks are {} tokens, the most that the plan allows.", plan.window);
  }
  return round_up(std::clamp(*settings.prompt_chunk, 1, plan.window), compute::kPageTokens);
}

std::vector<std::unique_ptr<drafting::Drafter>> drafters_for(const drafting::Settings& settings,
                                                             const models::Layout& layout, Evaluator& evaluator) {
  std::vector<std::unique_ptr<drafting::Drafter>> drafters;
  if (layout.draft_block == 1) drafters.push_back(std::make_unique<drafting::ChainDrafter>(evaluator));
  if (layout.draft_block > 1)
    drafters.push_back(std::make_unique<drafting::BlockDrafter>(evaluator, layout.draft_block));
  if (settings.wants_lookup()) drafters.push_back(std::make_unique<drafting::Lookup>());
  return drafters;
}

void report(const Progress& progress, const models::Layout& layout, uint64_t bytes) {
  if (progress) progress(bytes, layout.dense_file_bytes + layout.total().expert_bytes);
}

}  // namespace

Engine::Engine(const gguf::Reader& file, const Settings& settings, const Progress& progress)
    : spec_(file, settings.kv_type, settings.draft, settings.mmproj),
      placement_(place_model(file, settings, spec_)),
      state_sizes_(state_sizes_of(placement_->plan(), layout())),
      files_(file, spec_.head(),
             std::ranges::any_of(placement_->planned().own_plan().stages, &plan::StagePlan::reads_disk)),
      model_(file, settings.kv_type, spec_.head(), placement_->device_map(),
             [&](uint64_t bytes) { report(progress, layout(), bytes); }),
      evaluator_(model_, layout(), *placement_, files_, choose_chunk(placement_->plan(), settings)),
      verifier_(evaluator_, placement_->cpu(), drafters_for(settings.draft, layout(), evaluator_),
                settings.draft.depth) {
  placement_->load_experts(model_.expert_layers(), [&](uint64_t done, uint64_t /*total*/) {
    report(progress, layout(), layout().dense_file_bytes + done);
  });
  files_.check();
  evaluator_.reserve_step_scratch(layout());
  log::info("{}", placement_->summary());
  if (const gguf::Reader* mmproj = spec_.mmproj()) {
    // After the experts, which have the first claim on what the driver will pin.
    image_encoder_ = std::make_unique<ImageEncoder>(file, *mmproj, *placement_);
    log::info("Encoding images with the tower in {}.", printable(mmproj->path().filename().string()));
  }
  if (const gguf::Reader* head = spec_.head())
    log::info("Drafting with the head in {}.", printable(head->path().filename().string()));
  if (context() > layout().context) {
    log::warning("The model was trained for {} tokens. Its answers get worse beyond that.", layout().context);
  }
  if (const int asked = settings.context == 0 ? layout().context : settings.context.value_or(0); context() < asked) {
    log::warning("Only a context of {} tokens fits, not {}.", context(), asked);
  }
}

Sequence Engine::new_sequence(Allocator allocate) {
  return {state_sizes_, allocate ? std::move(allocate) : allocator()};
}

Allocator Engine::allocator() {
  return [this](const Sizes& sizes) {
    auto buffer = std::make_shared<ShardedBuffer>();
    for (placement::RemoteStage& stage : placement_->workers().stages()) {
      const size_t bytes = sizes[buffer->shards.size()];
      buffer->shards.push_back({.device = &stage,
                                .memory = bytes > 0 ? stage.allocate_state(bytes, sizes == state_sizes_.page) : nullptr,
                                .bytes = bytes,
                                .holder = stage.keeps_copies() ? &stage : nullptr});
    }
    for (placement::Stage& stage : placement_->stages()) {
      const size_t bytes = sizes[buffer->shards.size()];
      buffer->shards.push_back({&stage.device(),
                                bytes > 0 ? stage.allocate_state(bytes, sizes == state_sizes_.page) : nullptr, bytes,
                                stage.gpu() != nullptr ? &stage.gpu()->arena() : nullptr});
    }
    return buffer;
  };
}

}  // namespace moraine::engine
