#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>

namespace moraine::text {

/// Follows `$ref` within one document: to a JSON pointer or an anchor, from the top or from a part that has an `$id`.
class References {
 public:
  using Json = nlohmann::ordered_json;

  /// `root` must outlive it.
  explicit References(const Json& root) : root_(&root) { index(root, root); }

  /// What the `$ref` of `schema` names. Fails if that is not in the document.
  const Json& target_of(const Json& schema) const;

 private:
  void index(const Json& json, const Json& outer_base);
  const Json* find_base(const std::string& uri) const;

  const Json* root_;
  std::map<const Json*, const Json*> bases_;  ///< For each object with a `$ref`, the part that `#` means there.
  std::map<std::string, const Json*> by_id_;
  std::map<std::pair<const Json*, std::string>, const Json*> anchors_;
};

}  // namespace moraine::text
