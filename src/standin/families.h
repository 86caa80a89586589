#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "standin/head_file.h"
#include "standin/layout.h"
#include "standin/tower.h"

namespace moraine::standin {

/// A model that stand-ins can be made of.
struct StandIn {
  std::string_view name;
  Shape full;
  Shape tiny;
  void (*lay_out)(Layout& layout);                               ///< Adds the file's keys and tensors.
  std::vector<Mix> (*mixes)(std::string_view name) = nullptr;    ///< The published files of the model with that name.
  std::filesystem::path (*write_head)(HeadFile head) = nullptr;  ///< For a draft head of another kind than MTP.
  int fewest_layers = 1;
  TowerShape (*tower)() = nullptr;
};

/// What `standins()` returns in each family's standin.cpp. See cmake/families.cmake.
std::vector<StandIn> all_standins();

/// Throws `UsageError` if there is none.
StandIn standin_named(std::string_view name);
/// Any of those with this architecture.
std::optional<StandIn> standin_of(std::string_view architecture);

}  // namespace moraine::standin
