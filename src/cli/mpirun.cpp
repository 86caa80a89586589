#include "cli/mpirun.h"

#include "base/build.h"
#include "cli/model_argument.h"
#include "cli/progress_bar.h"
#include "engine/rank_worker.h"
#include "ranks/world.h"

namespace moraine::cli {

void run_on_ranks(const std::string& model, const hub::Options& hub, placement::Settings& settings,
                  const std::function<void()>& action) {
  if (!ranks::is_one_of_several()) return action();
  ranks::World world(this_build().summary);
  if (world.rank() > 0) {
    hide_progress_bars();
    return engine::work_for_rank_0(world, [&] { return resolve_model(model, hub); }, settings);
  }
  settings.world = &world;
  action();
}

}  // namespace moraine::cli
