#include "text/grammar/references.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/keywords.h"

namespace moraine::text {
namespace {

std::string string_at(const References::Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

/// A URI up to its `#`, and from there on without its percent escapes.
std::pair<std::string, std::string> split_uri(const std::string& uri) {
  const size_t mark = std::min(uri.find('#'), uri.size());
  std::string fragment;
  for (size_t at = mark + 1; at < uri.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = uri.data() + at + 1;
    const bool is_escape =
        uri[at] == '%' && at + 2 < uri.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    fragment += is_escape ? static_cast<char>(byte) : uri[at];
    if (is_escape) at += 2;
  }
  return {uri.substr(0, mark), fragment};
}

}  // namespace

void References::index(const Json& json, const Json& outer_base) {
  if (!json.is_structured()) return;
  const Json* base = &outer_base;
  // Drafts before 6 write `id`, and those before 2019 write an anchor as an id.
  const auto [uri, fragment] = split_uri(string_at(json, json.contains("$id") ? "$id" : "id"));
  if (!uri.empty() && fragment.empty()) {
    by_id_.try_emplace(uri, &json);
    if (json.contains("$id")) base = &json;
  }
  for (const std::string& anchor : {fragment, string_at(json, "$anchor"), string_at(json, "$dynamicAnchor")}) {
    if (!anchor.empty()) anchors_.try_emplace({base, anchor}, &json);
  }
  if (json.contains("$ref")) bases_[&json] = base;
  for (const Json& part : json) index(part, *base);
}

/// A relative reference is taken to name the one id that ends in it.
const References::Json* References::find_base(const std::string& uri) const {
  if (const auto exact = by_id_.find(uri); exact != by_id_.end()) return exact->second;
  const Json* found = nullptr;
  for (const auto& [id, base] : by_id_) {
    if (id.ends_with(uri.starts_with('/') ? uri : "/" + uri) && std::exchange(found, base) != nullptr) return nullptr;
  }
  return found;
}

const References::Json& References::target_of(const Json& schema) const {
  const auto [uri, fragment] = split_uri(string_at(schema, "$ref"));
  const Json* base = uri.empty() ? bases_.at(&schema) : find_base(uri);
  if (base == nullptr || !schema["$ref"].is_string()) refuse_keyword("$ref", " unless it points into the same schema");
  // Many schemas give their parts ids and still mean the whole document by `#`.
  for (const Json* top : {base, uri.empty() ? root_ : base}) {
    if (fragment.empty() || fragment.starts_with('/')) {
      try {
        return top->at(Json::json_pointer(fragment));
      } catch (const Json::exception&) {
        continue;
      }
    }
    if (const auto anchor = anchors_.find({top, fragment}); anchor != anchors_.end()) return *anchor->second;
  }
  fail("The schema's \"$ref\" {:.200} points to nothing.", schema["$ref"].dump(-1, ' ', true));
}

}  // namespace moraine::text
