#include "plan/pcs.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "plan/effort.h"
#include "plan/pass_buffers.h"

namespace moraine::plan {
namespace {

/// Divisions are compared at this context, unless the user names one.
constexpr int kComparedContext = 32768;

/// The layers that each rank holds.
struct Span {
  int first = 0;
  int count = 0;
};

class Divider {
 public:
  Divider(std::vector<Pc> pcs, const ModelSizes& model, const DivisionOptions& options)
      : pcs_(std::move(pcs)), model_(model), options_(options), layers_(model.layer_count()) {
    if (options_.context == 0) options_.context = model.context;
    for (Pc& pc : pcs_) {
      pc.machine.available_ram /= ranks_on(pc);
      for (GpuProfile& gpu : pc.machine.gpus) gpu.free_bytes /= ranks_on(pc);
    }
    // Each rank caches its own layers' state, but only rank 0 holds requests.
    if (const std::optional<Serving> serving = pcs_[0].limits.serving) {
      for (int rank = 1; rank < size(); ++rank) pcs_[rank].limits.serving = Serving{.cache_ram = serving->cache_ram};
    }
  }

  Division divide() {
    const std::vector<Span> spans = options_.split.empty() ? search() : spans_of_split();
    std::vector<Share> shares = plan_shares(spans, options_.context);
    int context = shares[0].plan.context;
    for (const Share& share : shares)
      context = share.left_out.empty() ? std::min(context, share.plan.context) : context;
    if (spans[0].count == layers_) return {shares[0].plan, shares};
    shares = plan_shares(spans, context);
    return {merge(shares), shares};
  }

 private:
  /// Some ranks' layers, from the model's start.
  struct Route {
    int context;
    Effort turn{};
    std::vector<Span> spans{};

    bool is_better_than(const Route& other) const {
      if (context != other.context) return context > other.context;
      return turn.serial + turn.overlapped < other.turn.serial + other.turn.overlapped;
    }
  };

  int size() const { return static_cast<int>(pcs_.size()); }
  int ranks_on(const Pc& pc) const { return static_cast<int>(std::ranges::count(pcs_, pc.name, &Pc::name)); }
  /// The rank at a place in the order of the layers.
  int rank_at(int place) const { return (place + 1) % size(); }
  int compared_context() const { return options_.context.value_or(std::min(kComparedContext, model_.context)); }

  Plan plan_span(int rank, Span span, std::optional<int> context) const {
    ModelSizes part = model_;
    part.layers.assign(model_.layers.begin() + span.first, model_.layers.begin() + span.first + span.count);
    if (span.count < layers_)  // Rows wait in RAM between the ranks.
      part.host_bytes += residual_bytes(model_, window_for(context.value_or(model_.context)));
    const bool has_draft_head = rank == 0 && model_.resting_bytes > 0;
    if (span.first > 0 && !has_draft_head) part.host_bytes -= model_.embedding_bytes;
    if (rank > 0) {
      part.host_bytes -= model_.tower_bytes;
      part.head = {};
      part.resting_bytes = 0;
      part.vocabulary = 0;
      part.embeds = false;
    }
    Plan plan = make_plan(pcs_[rank].machine, part, pcs_[rank].limits, context,
                          span.count < layers_ ? size() / ranks_on(pcs_[rank]) : 1);
    for (StagePlan& stage : plan.stages) stage.first_layer += span.first;
    return plan;
  }

  /// The seconds for which so many rows are on their way to a rank and back, in one call.
  double crossing(int rank, int rows) const {
    if (rank == 0) return 0;
    const Network& network = pcs_[rank].network;
    return 2 * (network.latency + sizeof(float) * rows * static_cast<double>(model_.row_width()) / network.rate);
  }

  Effort decode(int rank, const Plan& plan) const {
    const double calls = rank > 0 ? 2 * pcs_[rank].network.latency * static_cast<double>(plan.stages.size() - 1) : 0;
    return {.serial = 1 / plan.forecast.decode + crossing(rank, 1) + calls};
  }

  /// `prompt` is an index into `kForecastPrompts`. All chunks but one overlap with those of other PCs.
  Effort prefill(int rank, const Plan& plan, size_t prompt) const {
    const int rows = kForecastPrompts[prompt];
    const int chunk = std::min(rows, std::ranges::max(plan.stages, {}, &StagePlan::chunk).chunk);
    const double chunks = static_cast<double>(rows) / chunk;
    const double seconds = rows / plan.forecast.prompts[prompt] + chunks * crossing(rank, chunk);
    const double overlapped = ranks_on(pcs_[rank]) > 1 ? 0 : seconds * (1 - 1 / chunks);
    return {.serial = seconds - overlapped, .overlapped = overlapped};
  }

  Effort turn(int rank, const Plan& plan) const {
    return prefill(rank, plan, std::size(kForecastPrompts) - 1) + Effort{kTurnAnswer * decode(rank, plan).serial};
  }

  /// Nothing if the rank cannot run the layers. Spans with the same sizes are planned once.
  const std::optional<Route>& assess(int rank, Span span) {
    const LayerSizes sizes = model_.sum(span.first, span.count);
    const auto [known, is_new] =
        assessed_.try_emplace({static_cast<uint64_t>(rank), static_cast<uint64_t>(span.count), sizes.dense_bytes,
                               sizes.expert_bytes, sizes.page_bytes, sizes.recurrent_bytes, span.first == 0 ? 1U : 0U});
    if (!is_new) return known->second;
    try {
      const Plan plan = plan_span(rank, span, compared_context());
      known->second = Route{plan.context, turn(rank, plan)};
    } catch (const UsageError& error) {
      fail<UsageError>("Rank {} ({}): {}", rank, pcs_[rank].name, error.what());
    } catch (const Error&) {
      known->second.reset();
    }
    return known->second;
  }

  /// Keeps the best route for each number of layers, rank by rank. If none fits, rank 0 gets all, and its plan says
  /// why.
  std::vector<Span> search() {
    std::vector<std::optional<Route>> routes(layers_ + 1);
    routes[0] = Route{.context = compared_context(), .spans = std::vector<Span>(size())};
    for (int place = 0; place < size(); ++place) {
      const int rank = rank_at(place);
      const std::vector<std::optional<Route>> starts = routes;
      for (int first = 0; first < layers_; ++first) {
        const std::optional<Route>& start = starts[first];
        for (int end = rank == 0 ? layers_ : first + 1; start && end <= layers_; ++end) {
          if (rank > 0 && (end == layers_ || end > options_.last_cut.value_or(end) || model_.layers[end].joined))
            continue;
          const std::optional<Route>& step = assess(rank, {first, end - first});
          if (!step) continue;
          Route route = {std::min(start->context, step->context), start->turn + step->turn, start->spans};
          route.spans[rank] = {first, end - first};
          std::optional<Route>& best = routes[end];
          if (!best || route.is_better_than(*best)) best = std::move(route);
        }
      }
    }
    std::vector<Span> alone(size());
    alone[0].count = layers_;
    return routes[layers_].value_or(Route{.context = 0, .spans = alone}).spans;
  }

  std::vector<Span> spans_of_split() const {
    const std::vector<int>& split = options_.split;
    if (std::ssize(split) != size())
      fail<UsageError>("--split needs one number of layers for each rank: {}, not {}.", size(), split.size());
    if (const int64_t given = std::accumulate(split.begin(), split.end(), int64_t{0}); given != layers_)
      fail<UsageError>("--split gives the ranks {} layers, but the model has {}.", given, layers_);
    if (split[0] == 0) fail<UsageError>("--split must give rank 0 a layer, since the model's head goes with the last.");
    std::vector<Span> spans(size());
    for (int place = 0, first = 0; place < size(); ++place) {
      check_cut(model_, first);
      spans[rank_at(place)] = {first, split[rank_at(place)]};
      first += split[rank_at(place)];
    }
    return spans;
  }

  std::string why_unused(int rank) const {
    if (!options_.split.empty()) return "--split gives it no layer.";
    const bool holds_some = std::ranges::any_of(assessed_, [&](const auto& entry) {
      return entry.first[0] == static_cast<uint64_t>(rank) && entry.second.has_value();
    });
    return holds_some ? "The model is faster without it." : "It can hold no part of the model.";
  }

  std::vector<Share> plan_shares(const std::vector<Span>& spans, std::optional<int> context) const {
    std::vector<Share> shares;
    for (int rank = 0; rank < size(); ++rank) {
      Share& share = shares.emplace_back(Share{pcs_[rank]});
      if (spans[rank].count == 0) {
        share.left_out = why_unused(rank);
        continue;
      }
      try {
        share.plan = plan_span(rank, spans[rank], context);
      } catch (const Error& error) {
        fail("Rank {} ({}): {}", rank, pcs_[rank].name, error.what());
      }
    }
    return shares;
  }

  Plan merge(const std::vector<Share>& shares) const {
    const Plan& own = shares[0].plan;
    Plan all = {.context = own.context,
                .window = window_for(own.context),
                .ram_bytes = own.ram_bytes,
                .spare_ram = own.spare_ram,
                .left_out = own.left_out};
    Effort step;
    Effort whole_turn;
    std::array<Effort, std::size(kForecastPrompts)> prompts;
    for (int place = 0; place < size(); ++place) {
      const int rank = rank_at(place);
      const Plan& plan = shares[rank].plan;
      if (plan.stages.empty()) continue;
      all.stages.insert(all.stages.end(), plan.stages.begin(), plan.stages.end());
      all.cache_ram += plan.cache_ram;
      all.spare_ram = std::min(all.spare_ram, plan.spare_ram);
      all.disk_bytes += plan.disk_bytes;
      all.far_bytes += plan.far_bytes;
      step = step + decode(rank, plan);
      whole_turn = whole_turn + turn(rank, plan);
      for (size_t prompt = 0; prompt < prompts.size(); ++prompt)
        prompts[prompt] = prompts[prompt] + prefill(rank, plan, prompt);
    }
    all.forecast = {.decode = 1 / step.serial, .turn_seconds = whole_turn.serial + whole_turn.overlapped};
    for (size_t prompt = 0; prompt < prompts.size(); ++prompt)
      all.forecast.prompts.push_back(kForecastPrompts[prompt] / (prompts[prompt].serial + prompts[prompt].overlapped));
    return all;
  }

  std::vector<Pc> pcs_;
  const ModelSizes& model_;
  DivisionOptions options_;
  int layers_;
  std::map<std::array<uint64_t, 7>, std::optional<Route>> assessed_;
};

}  // namespace

Division divide(std::vector<Pc> pcs, const ModelSizes& model, const DivisionOptions& options) {
  return Divider(std::move(pcs), model, options).divide();
}

}  // namespace moraine::plan
