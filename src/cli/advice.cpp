#include "cli/advice.h"

#include <algorithm>

#include "base/log.h"
#include "cli/estimates.h"
#include "hub/local_models.h"
#include "plan/candidates.h"

namespace moraine::cli {
namespace {

// What a coding agent needs to be of use.
constexpr double kLeastDecode = 20;
constexpr double kLeastPrompt = 200;

struct Candidate {
  const hub::CatalogueEntry& entry;
  std::optional<plan::Plan> plan{};  ///< Empty if the model does not fit.

  bool is_for(hub::Purpose purpose) const { return plan && entry.model.purpose == purpose; }
  bool suits_an_agent() const { return plan && is_for(hub::Purpose::kCoding) && plan->context >= plan::kAgentContext; }
  bool fits_memory() const { return plan && plan->disk_bytes == 0; }

  /// Beyond the usual quantisation, more bits cost more speed than they gain quality.
  bool is_fast_and_lean() const {
    return plan && plan->forecast.decode >= kLeastDecode && plan->forecast.prompts[1] >= kLeastPrompt &&
           entry.quality_rank >= hub::find_in_catalogue(entry.model.name)->quality_rank;
  }

  double turn_seconds() const { return plan ? plan->forecast.turn_seconds : 0; }
};

std::vector<Candidate> try_catalogue(const plan::Machine& machine, const engine::Settings& settings) {
  plan::find_candidates(machine, settings.placement);  // Wrong flags must not pass for a model that does not fit.
  std::vector<Candidate> trials;
  for (const hub::CatalogueEntry& entry : hub::catalogue()) {
    Candidate& trial = trials.emplace_back(entry);
    try {
      trial.plan =
          plan::make_plan(machine, estimate_sizes(entry, settings.kv_type), settings.placement, settings.context);
    } catch (const Error& error) {
      log::debug("{}: {}", entry.name(), error.what());
    }
  }
  return trials;
}

/// Null if nothing runs, and the reason.
std::pair<const Candidate*, std::string> recommend(const std::vector<Candidate>& trials) {
  for (const Candidate& one : trials) {
    if (one.suits_an_agent() && one.is_fast_and_lean() && one.fits_memory())
      return {&one, "It is the largest coding model that fits this memory and is fast enough for an agent."};
  }
  for (auto one = trials.rbegin(); one != trials.rend(); ++one) {
    if (one->suits_an_agent() && one->is_fast_and_lean())
      return {&*one, "No coding model that is fast enough for an agent fits this memory. This is the smallest one."};
  }
  const Candidate* fastest = nullptr;
  for (const Candidate& one : trials) {
    if (!one.suits_an_agent() || !one.fits_memory()) continue;
    if (fastest == nullptr || one.turn_seconds() < fastest->turn_seconds()) fastest = &one;
  }
  if (fastest != nullptr) return {fastest, "It is the fastest coding model here, though an agent will wait for it."};
  for (const Candidate& one : trials) {
    if (one.is_for(hub::Purpose::kTrial))
      return {&one, "No coding model fits this memory. This one is enough to try Moraine."};
  }
  return {nullptr, "No model fits this memory."};
}

std::string memories_of(const plan::Plan& plan) {
  const auto is_all = [&](plan::Mode mode) {
    return std::ranges::count(plan.stages, mode, &plan::StagePlan::mode) == std::ssize(plan.stages);
  };
  if (is_all(plan::Mode::kResident)) return "VRAM";
  return fmt::format("{}RAM{}", is_all(plan::Mode::kCpu) ? "" : "VRAM, ", plan.disk_bytes > 0 ? ", disk" : "");
}

Prospect prospect_of(const Candidate& trial, const hub::Options& hub) {
  const hub::CatalogueEntry& entry = trial.entry;
  Prospect prospect{.name = entry.name(),
                    .title = std::string(entry.model.title),
                    .repository = std::string(entry.model.repository),
                    .bytes = entry.total_bytes,
                    .table_bytes = entry.model.table_bytes,
                    .download_bytes = entry.download_bytes(hub.wants_drafter)};
  if (!trial.plan) return prospect;
  const plan::Plan& plan = *trial.plan;
  prospect.fits = true;
  prospect.runs_from = memories_of(plan);
  if (plan.disk_bytes > 0)
    prospect.disk_share = static_cast<double>(plan.disk_bytes) / static_cast<double>(entry.expert_bytes);
  prospect.context = plan.context;
  prospect.decode = plan.forecast.decode;
  prospect.prompt = plan.forecast.prompts[1];
  return prospect;
}

}  // namespace

const Prospect* Advice::recommended() const {
  const auto found = std::ranges::find_if(prospects, &Prospect::is_recommended);
  return found == prospects.end() ? nullptr : &*found;
}

Advice advise(const plan::Machine& machine, const engine::Settings& settings, const hub::Options& hub) {
  const std::vector<Candidate> trials = try_catalogue(machine, settings);
  const std::vector<hub::LocalModel> local = hub::local_models(hub);
  const auto [choice, reason] = recommend(trials);
  Advice advice{.reason = reason};
  for (const Candidate& trial : trials) {
    Prospect& prospect = advice.prospects.emplace_back(prospect_of(trial, hub));
    prospect.is_here = hub::find_local(local, prospect.name).has_value();
    prospect.is_recommended = &trial == choice;
  }
  return advice;
}

}  // namespace moraine::cli
