#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "engine/drafting/heads.h"
#include "engine/drafting/lookup.h"

namespace moraine::engine {
namespace {

std::unique_ptr<experts::Site> open_site(const Settings& settings, Blueprint& blueprint) {
  return blueprint.fit([&](const models::Layout& layout) {
    auto site = std::make_unique<experts::Site>(settings.site, layout, settings.context);
    blueprint.approve(site->planned(), settings.site, settings.context);
    return site;
  });
}

std::vector<models::Seat> seats_of(const experts::Site& site) {
  std::vector<models::Seat> seats;
  for (const experts::Station& station : site.stations()) seats.push_back({&station.device(), station.stage().layers});
  return seats;
}

StateSizes state_sizes_of(const plan::Plan& plan, const models::Layout& layout) {
  StateSizes sizes = {plan.context};
  for (const plan::Stage& stage : plan.stages) {
    const plan::LayerSizes layers = layout.sum(stage.first_layer, stage.layers);
    sizes.table.push_back(sizeof(std::byte*) * ceil_div(plan.context, compute::kPageTokens));
    sizes.page.push_back(layers.page_bytes);
    sizes.recurrent.push_back(layers.recurrent_bytes);
  }
  return sizes;
}

int choose_chunk(const plan::Plan& plan, const Settings& settings) {
  if (!settings.prompt_chunk) return plan.window;
  if (*settings.prompt_chunk > plan.window) {
    log::info("Prompt chunks are {} tokens, the most that the plan allows.", plan.window);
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
    : blueprint_(file, settings.kv_type, settings.draft),
      site_(open_site(settings, blueprint_)),
      state_sizes_(state_sizes_of(site_->plan(), layout())),
      files_(file, blueprint_.head(), std::ranges::any_of(site_->plan().stages, &plan::Stage::reads_disk)),
      model_(file, settings.kv_type, blueprint_.head(), seats_of(*site_),
             [&](uint64_t bytes) { report(progress, layout(), bytes); }),
      evaluator_(model_, layout(), *site_, files_, choose_chunk(site_->plan(), settings)),
      verifier_(evaluator_, drafters_for(settings.draft, layout(), evaluator_), settings.draft.depth) {
  site_->load_experts(
      [&](uint64_t done, uint64_t /*total*/) { report(progress, layout(), layout().dense_file_bytes + done); });
  files_.check();
  evaluator_.reserve_step_scratch(layout().draft_block);
  log::info("{}", site_->summary());
  if (const gguf::Reader* head = blueprint_.head())
    log::info("Drafting with the head in {}.", printable(head->path().filename().string()));
  if (context() > layout().context) {
    log::warning("The model was trained for {} tokens. Its answers get worse beyond that.", layout().context);
  }
  if (settings.context && context() < *settings.context) {
    log::warning("Only a context of {} tokens fits, not {}.", context(), *settings.context);
  }
}

Sequence Engine::new_sequence(Allocator allocate) {
  return {state_sizes_, allocate ? std::move(allocate) : allocator()};
}

Allocator Engine::allocator() {
  return [this](const Sizes& sizes) {
    auto spread = std::make_shared<Spread>();
    for (experts::Station& station : site_->stations()) {
      const size_t bytes = sizes[spread->parts.size()];
      spread->parts.push_back({&station.device(),
                               bytes > 0 ? station.allocate_state(bytes, sizes == state_sizes_.page) : nullptr, bytes,
                               station.gpu() != nullptr ? &station.gpu()->arena() : nullptr});
    }
    return spread;
  };
}

}  // namespace moraine::engine
