#include "models/architectures.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/printable.h"

namespace moraine::models {

KnownArchitecture find_architecture(const std::string& name) {
  std::set<std::string_view> supported;
  for (const KnownArchitecture& known : all_architectures()) {
    if (known.name == name) return known;
    supported.insert(known.name);
  }
  fail("The architecture \"{}\" is not supported. Moraine runs {}.", printable(name), fmt::join(supported, ", "));
}

bool may_have_draft_head(std::string_view name) {
  return std::ranges::none_of(
      all_architectures(), [&](const KnownArchitecture& known) { return known.name == name && !known.has_draft_head; });
}

}  // namespace moraine::models
