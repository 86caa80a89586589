#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace moraine::cli {

/// `study`, `compare`, `quality`, `kernels`, `report` and `check`.
std::vector<Command> bench_subcommands();
Command kernels_command();

/// Throws `UsageError`, naming the flag.
void require_range(const char* flag, const std::vector<int>& values, int least, int most);

/// To standard output, at once.
void print_results(const std::string& text);

}  // namespace moraine::cli
