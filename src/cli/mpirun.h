#pragma once

#include <functional>
#include <string>

#include "hub/hub.h"
#include "placement/settings.h"

namespace moraine::cli {

/// Calls a command's `action`. Under mpirun only rank 0 does, with the other ranks in `settings`, and those work for it
/// with their own copies of `model`.
void run_on_ranks(const std::string& model, const hub::Options& hub, placement::Settings& settings,
                  const std::function<void()>& action);

}  // namespace moraine::cli
