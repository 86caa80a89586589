#include "chat/mmproj.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "gguf/mmproj_names.h"
#include "gguf/reader.h"
#include "models/tower.h"

namespace moraine::chat {
namespace {

namespace fs = std::filesystem;
using engine::Mmproj;

/// Publishers may put each quantisation in a folder that is named for it, and the tower above those.
std::vector<fs::path> mmprojs_near(const fs::path& model) {
  const std::string name = model.filename().string();
  std::error_code error;
  std::vector<fs::path> folders = {fs::absolute(model, error).lexically_normal().parent_path()};
  if (lower_case(name).find(lower_case(folders[0].filename().string())) != std::string::npos)
    folders.push_back(folders[0].parent_path());

  std::vector<fs::path> paths;
  for (const fs::path& folder : folders) {
    std::vector<std::string> files = {name};
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (entry.is_regular_file(error)) files.push_back(entry.path().filename().string());
    }
    for (const std::string& file : gguf::mmprojs_for(name, files)) paths.push_back(folder / file);
  }
  return paths;
}

}  // namespace

bool may_have_tower(std::string_view architecture) {
  return std::ranges::count(models::all_towers(), architecture, &models::KnownTower::architecture) > 0;
}

Mmproj find_mmproj(const gguf::Reader& model, std::string_view choice) {
  if (choice == "off") return {};
  if (choice != "auto") return Mmproj::open(model, choice);
  for (const fs::path& path : mmprojs_near(model.path())) {
    try {
      Mmproj found = Mmproj::open(model, path);
      log::info("Images go through {}", printable(path.filename().string()));
      return found;
    } catch (const Error& error) {
      log::info("{} is passed over. {}", printable(path.filename().string()), printable(error.what()));
    }
  }
  return {};
}

}  // namespace moraine::chat
