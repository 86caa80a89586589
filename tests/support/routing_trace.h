#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace moraine {

/// The experts that a model selected for each token of a conversation.
struct RoutingTrace {
  struct Token {
    bool is_prompt = false;
    std::vector<std::vector<int>> selected{};  ///< By layer.
  };

  std::string name;
  int experts = 0;
  std::vector<Token> tokens{};

  int layers() const { return static_cast<int>(tokens[0].selected.size()); }
};

/// BigMoeOnEdge's format. A line begins with turn, phase, token, layer, rank and expert; phase 0 is the prompt.
inline RoutingTrace read_trace(const std::filesystem::path& path) {
  RoutingTrace trace = {path.filename().string()};
  std::map<std::array<int, 3>, std::vector<std::vector<int>>> tokens;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::ranges::replace(line, ',', ' ');
    int turn = 0, phase = 0, token = 0, layer = 0, rank = 0, expert = 0;
    if (!(std::istringstream(line) >> turn >> phase >> token >> layer >> rank >> expert)) continue;
    std::vector<std::vector<int>>& selected = tokens[{turn, phase, token}];
    selected.resize(std::max<size_t>(selected.size(), layer + 1));
    selected[layer].push_back(expert);
    trace.experts = std::max(trace.experts, expert + 1);
  }
  for (auto& [key, selected] : tokens) {
    selected.resize(tokens.rbegin()->second.size());  // A prompt skips the last layer's experts.
    trace.tokens.push_back({key[1] == 0, selected});
  }
  return trace;
}

inline constexpr const char* kNoRecordedTraces = "ROUTING_TRACES names no folder of *.route.csv files.";

inline std::vector<RoutingTrace> recorded_traces() {
  const char* folder = std::getenv("ROUTING_TRACES");
  std::vector<RoutingTrace> traces;
  if (folder == nullptr) return traces;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".csv") traces.push_back(read_trace(entry.path()));
  }
  return traces;
}

}  // namespace moraine
