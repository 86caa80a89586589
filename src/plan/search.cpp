#include "plan/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace moraine::plan {
namespace {

/// Bounds the search on machines with many GPUs.
constexpr size_t kMostArrangements = 64;

/// The arrangements of so many layers that are worth extending, the fastest first. The stages share RAM and form a
/// pipeline, so the fastest start need not lead to the fastest whole.
class Front {
 public:
  explicit Front(const Problem& problem) : problem_(&problem) {}

  const std::vector<Arrangement>& arrangements() const { return arrangements_; }

  /// Considers `start` with one more stage.
  void offer(const Arrangement& start, const Candidate* gpu, const Fit& fit, const Effort& turn) {
    Arrangement arrangement = {start.ram + fit.ram, start.turn + turn};
    if (arrangement.ram.floor() > problem_->ram) return;
    const auto own_rank = rank(arrangement);
    if (arrangements_.size() == kMostArrangements && own_rank >= rank(arrangements_.back())) return;
    if (std::ranges::any_of(arrangements_, [&](const Arrangement& other) { return is_as_good(other, arrangement); }))
      return;
    std::erase_if(arrangements_, [&](const Arrangement& other) { return is_as_good(arrangement, other); });

    arrangement.steps = start.steps;
    arrangement.steps.push_back({gpu, fit.stage});
    const auto place =
        std::ranges::upper_bound(arrangements_, own_rank, {}, [&](const Arrangement& one) { return rank(one); });
    arrangements_.insert(place, std::move(arrangement));
    if (arrangements_.size() > kMostArrangements) arrangements_.pop_back();
  }

  void add(Arrangement arrangement) { arrangements_.push_back(std::move(arrangement)); }

 private:
  /// Of two that differ by less than a rounding error, the one that takes less RAM comes first.
  std::pair<double, uint64_t> rank(const Arrangement& arrangement) const {
    return {std::round(1e6 * arrangement.seconds(*problem_)), arrangement.ram.fixed};
  }

  static bool is_as_good(const Arrangement& a, const Arrangement& b) {
    return a.turn.serial <= b.turn.serial && a.turn.serial + a.turn.overlapped <= b.turn.serial + b.turn.overlapped &&
           a.turn.selected <= b.turn.selected && a.turn.touched <= b.turn.touched && a.ram.fixed <= b.ram.fixed &&
           a.ram.floor() <= b.ram.floor() && a.ram.experts <= b.ram.experts && a.ram.kept >= b.ram.kept &&
           a.ram.on_expert_gpu >= b.ram.on_expert_gpu;
  }

  const Problem* problem_;
  std::vector<Arrangement> arrangements_;
};

/// Gives one more device from `least` to `most` layers. `fronts` is by the number of layers that are placed.
std::vector<Front> add_device(const Problem& problem, const std::vector<Front>& fronts, const Candidate* gpu, int least,
                              int most) {
  const int layers = problem.model.layer_count();
  std::vector<Front> next = least == 0 ? fronts : std::vector(fronts.size(), Front(problem));
  for (int first = 0; first < layers; ++first) {
    if (fronts[first].arrangements().empty()) continue;
    for (int count = std::max(least, 1); count <= std::min(most, layers - first); ++count) {
      if (first + count < layers && problem.model.layers[first + count].joined) continue;
      const Range range(problem.model, first, count);
      for (const Fit& fit : fits(problem, gpu, range)) {
        const Effort turn = Worker{problem, gpu, range, fit.stage}.turn();
        for (const Arrangement& start : fronts[first].arrangements()) next[first + count].offer(start, gpu, fit, turn);
      }
    }
  }
  return next;
}

}  // namespace

/// An expert GPU counts only in decoding. In a long prompt it spares the disk no more than its least used experts.
double Arrangement::seconds(const Problem& problem, Effort effort) const {
  const Effort decoding = {.selected = std::exchange(effort.selected, 0)};
  const double disk = problem.machine.disk_rate;
  return effort.seconds(ram.share_in_memory(problem.ram), disk) +
         decoding.seconds(ram.share_in_memory(problem.ram, ram.on_expert_gpu), disk);
}

std::optional<Arrangement> search(const Problem& problem, CpuShare cpu, std::span<const Candidate> gpus) {
  const int layers = problem.model.layer_count();
  std::vector fronts(layers + 1, Front(problem));
  fronts[0].add({.ram = base_ram(problem)});
  fronts = add_device(problem, fronts, nullptr, cpu.least, cpu.most);
  for (const Candidate& gpu : gpus) {
    if (&gpu == problem.expert_gpu) continue;
    fronts = add_device(problem, fronts, &gpu, gpu.layers.value_or(0), gpu.layers.value_or(layers));
  }
  if (fronts[layers].arrangements().empty()) return std::nullopt;
  return fronts[layers].arrangements().front();
}

}  // namespace moraine::plan
