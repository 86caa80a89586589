#include "hub/json.h"

#include "base/units.h"
#include "platform/file.h"

namespace moraine::hub {
namespace {

constexpr uint64_t kLargestJson = 128 * kMiB;
constexpr int kDeepestNesting = 64;

/// The parser does not recurse, but copying and comparing its values does.
void check_nesting(std::string_view text, std::string_view origin) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      fail("{} is nested deeper than the limit of {} levels.", origin, kDeepestNesting);
    }
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  if (text.starts_with("version https://git-lfs")) fail("{} is a Git LFS pointer. Run \"git lfs pull\".", origin);
  check_nesting(text, origin);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    fail("{} is not valid JSON: {:.200}", origin, error.what());
  }
}

Json read_json(const std::filesystem::path& path) {
  Json json = parse_json(platform::read_file(path, kLargestJson), path.string());
  if (!json.is_object()) fail("{} does not hold a JSON object.", path.string());
  return json;
}

Json read_optional_json(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read_json(path) : Json::object();
}

const Json& member(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

}  // namespace moraine::hub
