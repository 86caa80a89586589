#include "placement/planning.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "base/stopwatch.h"
#include "base/units.h"
#include "models/rehearsal.h"
#include "placement/wire.h"
#include "ranks/commands.h"
#include "ranks/world.h"

namespace moraine::placement {
namespace {

/// The median of a few calls with so large a payload.
double time_echo(ranks::Peer& peer, size_t bytes) {
  const std::vector<std::byte> payload(bytes);
  std::array<double, 7> samples{};
  for (double& seconds : samples) {
    const Stopwatch stopwatch;
    peer.call(ranks::Message::of(ranks::Command::kEcho, bytes), payload);
    seconds = stopwatch.seconds();
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

plan::Network time_network(ranks::Peer& peer) {
  constexpr size_t kBytes = 4 * kMiB;
  return {.rate = kBytes / time_echo(peer, kBytes), .latency = time_echo(peer, 0) / 2};
}

Planned plan_on_ranks(compute::Cpu& cpu, Settings settings, const models::Layout& layout, std::optional<int> context,
                      Rigour rigour) {
  const plan::DivisionOptions options = {std::exchange(settings.split, {}), context, layout.first_tap};
  std::deque<ranks::Peer>& peers = settings.world->peers();
  probe::Prober prober = probe_for(cpu, settings, layout, context);
  std::vector<plan::Pc> pcs = {{settings.world->host(), prober.machine(), static_cast<const plan::Limits&>(settings)}};
  for (ranks::Peer& peer : peers) {
    ranks::Message reply = peer.call(ranks::Message::of(ranks::Command::kProbe, context));
    pcs.push_back({peer.host(), reply.take<plan::Machine>(), reply.take<plan::Limits>()});
  }
  Planned planned = plan_over(pcs, layout, options);
  const bool is_open = rigour == Rigour::kForForecast || options.split.empty();
  const bool times_disk = is_open || std::ranges::any_of(planned.plan.stages, &plan::StagePlan::reads_disk);
  const bool has_gpu = std::ranges::any_of(pcs, [](const plan::Pc& pc) { return !pc.machine.gpus.empty(); });
  if (times_disk || has_gpu || settings.is_profiled) {
    // One at a time, since ranks may share a PC and do share rank 0's cable.
    measure(prober, settings, layout, times_disk);
    pcs[0].machine = prober.machine();
    for (size_t rank = 1; rank < pcs.size(); ++rank) {
      ranks::Peer& peer = peers[rank - 1];
      pcs[rank].machine = peer.call(ranks::Message::of(ranks::Command::kMeasure, times_disk)).take<plan::Machine>();
      pcs[rank].network = time_network(peer);
    }
    planned = plan_over(pcs, layout, options);
  }
  if (settings.saves_state) planned.plan.cache_ram = planned.own_plan().cache_ram;
  return planned;
}

}  // namespace

probe::Prober probe_for(compute::Cpu& cpu, const Settings& settings, const models::Layout& layout,
                        std::optional<int> context) {
  const int longest = context == 0 ? layout.context : context.value_or(layout.context);
  return {cpu, settings, settings.gpu, settings.probes,
          [&](compute::Gpu& gpu) { return models::measure_scratch(layout, gpu, longest); }};
}

void measure(probe::Prober& prober, const Settings& settings, const models::Layout& layout, bool times_disk) {
  const plan::LayerSizes total = layout.total();
  probe::Subject subject = {.bytes = total.dense_bytes + total.expert_bytes};
  if (!layout.expert_layers.empty()) {
    const experts::Layer& typical = layout.expert_layers[layout.expert_layers.size() / 2];
    subject.gate_and_up = typical.shape.gate;
    subject.down = typical.shape.down;
    if (times_disk) prober.time_disk(*typical.extents[0].file, settings.disk);
  }
  prober.time_processors(subject);
  if (settings.is_profiled) prober.time_memory(subject);
}

Planned plan_over(std::vector<plan::Pc> pcs, const plan::ModelSizes& sizes, const plan::DivisionOptions& options) {
  auto [plan, shares] = plan::divide(std::move(pcs), sizes, options);
  return {shares[0].pc.machine, std::move(plan), shares};
}

Planned plan_here(const Settings& settings, const models::Layout& layout, std::optional<int> context, Rigour rigour) {
  const std::unique_ptr<compute::Cpu> cpu = compute::open_cpu(settings.cpu);
  if (settings.world != nullptr) return plan_on_ranks(*cpu, settings, layout, context, rigour);
  probe::Prober prober = probe_for(*cpu, settings, layout, context);
  const auto make_plan = [&] { return plan::make_plan(prober.machine(), layout, settings, context); };
  // Whether a model fits depends on no rate, so a refusal comes at once.
  const plan::Plan draft = make_plan();
  const bool is_thorough = rigour == Rigour::kForForecast;
  const bool needs_disk = std::ranges::any_of(draft.stages, &plan::StagePlan::reads_disk);
  if (!is_thorough && !settings.is_profiled && !needs_disk && !prober.has_gpu()) return {prober.machine(), draft};

  measure(prober, settings, layout, needs_disk || is_thorough);
  return {prober.machine(), make_plan()};
}

}  // namespace moraine::placement
