#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "quant/type.h"

/// Models with a published layout and random weights, for tests and for measuring speed.
namespace moraine::standin {

enum class Size {
  kTiny,   ///< A few layers of small, awkward sizes, and 1,000 tokens.
  kSlice,  ///< Four layers of the published shape, and a hundredth of its table.
  kFull,
};

/// With `kSkewed` and `kUniform`, greedy decoding continues token t with t + 1 in any engine.
enum class Routing {
  kSkewed,   ///< Along that chain, experts recur as they do in trained models.
  kUniform,  ///< They hardly recur.
  kRaw,      ///< No chain, and layers of full strength: for comparing logits.
};

struct Recipe {
  std::string name = "coder-next";  ///< One of `names()`.
  Size size = Size::kTiny;
  Routing routing = Routing::kSkewed;
  /// Of the experts, or of a dense model's feed-forward matrices. The other matrices of a layer have the same type if
  /// it is Q4_0 or a float type, and Q8_0 otherwise.
  quant::Type type = quant::Type::Q4_0;
  /// One of `mixes(name)`, in the place of `type`: the types and shards of that published file.
  std::string mix{};
  uint64_t seed = 1;
  std::optional<int> shards{};            ///< In the place of one file, or of the mix's shards.
  int layers = 0;                         ///< In the place of the size's own number, unless it is 0.
  std::optional<uint64_t> table_bytes{};  ///< The most that a table of n-grams may take.
  bool merged = false;                    ///< Flash-Next's newer layout, which joins matrices that read the same input.
  bool tower = false;                     ///< Also writes the vision tower, as `mmproj-NAME.gguf`.
};

std::vector<std::string> names();

/// The quant names of a model's published files, such as `UD-Q4_K_XL`.
std::vector<std::string> mixes(std::string_view name);

/// Returns the path of the first file. The bytes depend on the recipe alone.
std::filesystem::path write(const Recipe& recipe, const std::filesystem::path& path, const Progress& progress = {});

}  // namespace moraine::standin
