#include "server/monitor.h"

#include <algorithm>
#include <cmath>

namespace moraine::server {
namespace {

using Json = JsonText;

constexpr size_t kRememberedAnswers = 10;

const char* state_of(const ModelHost::Status& status) {
  if (status.loading) return "loading";
  return status.is_loaded ? "ready" : "unloaded";
}

Json loading_json(const std::optional<ModelHost::Loading>& loading) {
  return loading ? Json::object({{"done_bytes", loading->done}, {"total_bytes", loading->total}}) : Json();
}

Json totals_json(const engine::SchedulerCounters& sums) {
  return Json::object({{"prompt_tokens", sums.prompt_tokens},
                       {"cached_tokens", sums.reused_tokens},
                       {"generated_tokens", sums.generated_tokens},
                       {"prompt_seconds", sums.prompt_seconds},
                       {"decode_seconds", sums.step_seconds}});
}

Json requests_json(const engine::SchedulerStatus& status, int slots) {
  Json running = Json::array();
  for (const engine::SlotStatus& slot : status.slots) {
    running.push(Json::object({{"id", slot.job},
                               {"prompt_tokens", slot.prompt.total},
                               {"cached_tokens", slot.prompt.reused},
                               {"done_tokens", slot.prompt.done},
                               {"generated_tokens", slot.generated}}));
  }
  const engine::SchedulerCounters& sums = status.counters;
  return Json::object({{"slots", slots},
                       {"queued", status.queued},
                       {"ended", sums.jobs_ended},
                       {"cancelled", sums.jobs_cancelled},
                       {"failed", sums.jobs_failed},
                       {"refused", sums.jobs_refused},
                       {"running", running}});
}

Json memory_json(const engine::Inventory& held, const engine::CacheStatus& cache) {
  const auto tier = [](uint64_t dense, uint64_t experts, uint64_t sequences) {
    return Json::object({{"dense", dense}, {"experts", experts}, {"sequences", sequences}});
  };
  const auto if_gpu = [&](uint64_t bytes) { return held.has_gpu ? bytes : 0; };
  const auto if_cpu = [&](uint64_t bytes) { return held.has_gpu ? 0 : bytes; };
  return Json::object(
      {{"vram", tier(if_gpu(held.dense_bytes), held.experts.vram_bytes, if_gpu(cache.device_bytes))},
       {"ram", tier(if_cpu(held.dense_bytes), held.experts.ram_bytes, if_cpu(cache.device_bytes) + cache.ram_bytes)},
       {"disk", tier(0, held.experts.disk_bytes, cache.disk_bytes)}});
}

Json ranks_json(const std::vector<placement::RankUsage>& ranks) {
  double seconds = 0;
  for (const placement::RankUsage& rank : ranks) seconds += rank.usage.seconds;
  Json list = Json::array();
  for (const auto& [host, usage] : ranks) {
    list.push(Json::object({{"host", host},
                            {"first_layer", usage.first_layer},
                            {"layers", usage.layers},
                            {"vram_bytes", usage.vram_bytes},
                            {"ram_bytes", usage.ram_bytes},
                            {"disk_bytes", usage.disk_bytes},
                            {"seconds", usage.seconds},
                            {"time_share", seconds > 0 ? usage.seconds / seconds : 0.0}}));
  }
  return list;
}

Json counters_json(const experts::Counters& selected) {
  return Json::object({{"vram", selected.vram},
                       {"link", selected.link},
                       {"cpu", selected.cpu},
                       {"disk", selected.disk},
                       {"link_bytes", selected.link_bytes},
                       {"disk_bytes", selected.disk_bytes}});
}

char letter_of(experts::Tier tier) {
  if (tier == experts::Tier::kVram) return 'v';
  return tier == experts::Tier::kRam ? 'r' : 'd';
}

/// An expert's heat as one digit. Taking a root spreads the digits over the many experts that are far from the hottest.
char digit_of(float heat, float hottest) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  return kDigits[heat > 0 ? std::lround(15 * std::sqrt(heat / hottest)) : 0];
}

/// Two characters an expert, since a large model has 25,000 of them and the page asks twice a second.
Json map_json(const experts::Survey& survey) {
  float hottest = 0;
  for (const experts::LayerSurvey& layer : survey.layers) {
    for (const float heat : layer.heat) hottest = std::max(hottest, heat);
  }
  Json layers = Json::array();
  for (const experts::LayerSurvey& layer : survey.layers) {
    std::string tiers(layer.tiers.size(), ' ');
    std::string digits(layer.heat.size(), ' ');
    std::ranges::transform(layer.tiers, tiers.begin(), letter_of);
    std::ranges::transform(layer.heat, digits.begin(), [&](float heat) { return digit_of(heat, hottest); });
    layers.push(Json::object({{"tiers", tiers}, {"heat", digits}}));
  }
  return Json::object({{"hottest", hottest}, {"layers", layers}});
}

}  // namespace

void Monitor::note(std::string_view route, const chat::Ended& end) {
  const std::scoped_lock lock(mutex_);
  answers_.push_front({std::string(route), uptime_.seconds(), end});
  if (answers_.size() > kRememberedAnswers) answers_.pop_back();
}

std::string Monitor::document(bool with_map) const {
  // The inventory comes first, since taking it brings the status's count of selected experts up to date.
  const std::shared_ptr<const engine::Inventory> inventory = host_.inventory();
  const ModelHost::Status status = host_.status();
  const engine::SchedulerStatus& now = status.scheduler;
  Json document = Json::object({{"version", kVersion},
                                {"model", model_},
                                {"state", state_of(status)},
                                {"loading", loading_json(status.loading)},
                                {"uptime_seconds", uptime_.seconds()},
                                {"context", status.context},
                                {"placement", inventory->summary},
                                {"speeds", Json::object({{"prompt", now.prompt_speed}, {"decode", now.decode_speed}})},
                                {"totals", totals_json(now.counters)},
                                {"requests", requests_json(now, slots_).add("recent", recent_answers())},
                                {"memory", memory_json(*inventory, now.cache)},
                                {"experts", counters_json(now.counters.selected)}});
  if (!inventory->ranks.empty()) document.add("ranks", ranks_json(inventory->ranks));
  if (with_map) document.add("map", map_json(inventory->experts));
  return document.text();
}

JsonText Monitor::recent_answers() const {
  const std::scoped_lock lock(mutex_);
  Json list = Json::array();
  for (const auto& [route, uptime, end] : answers_) {
    list.push(Json::object({{"route", route},
                            {"seconds_ago", uptime_.seconds() - uptime},
                            {"prompt_tokens", end.prompt_tokens},
                            {"cached_tokens", end.cached_tokens},
                            {"generated_tokens", end.output_tokens},
                            {"prompt_seconds", end.prompt_seconds},
                            {"decode_seconds", end.output_seconds}}));
  }
  return list;
}

}  // namespace moraine::server
