#pragma once

#include <nlohmann/json.hpp>

namespace moraine::cli {

/// What commands print and write keeps its keys in order.
using OrderedJson = nlohmann::ordered_json;

}  // namespace moraine::cli
