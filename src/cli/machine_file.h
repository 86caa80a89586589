#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "plan/pcs.h"

namespace moraine::cli {

/// Reads the TOML description that docs/hardware.md explains. It has a PC for each rank, or just one. Throws `Error`
/// with the file and line.
std::vector<plan::Pc> read_machine_file(const std::filesystem::path& path);

/// A size with or without `/s`, in bytes a second. Throws `UsageError` for anything else.
uint64_t parse_rate(std::string_view text);

}  // namespace moraine::cli
