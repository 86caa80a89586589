#pragma once

#include <filesystem>
#include <functional>

#include "gguf/reader.h"
#include "placement/settings.h"
#include "ranks/world.h"

namespace moraine::engine {

/// On rank 0, before planning: has every worker open its own copy of a model. Throws `Error` with the name of one that
/// cannot, or whose file differs.
void open_on_workers(ranks::World& world, const gguf::Reader& file, compute::KvType kv_type);

/// On any other rank: carries out rank 0's commands until it quits. Errors go to rank 0. `settings` are for this PC.
void work_for_rank_0(ranks::World& world, const std::function<std::filesystem::path()>& find_model,
                     const placement::Settings& settings);

}  // namespace moraine::engine
