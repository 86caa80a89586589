#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/architecture.h"

namespace moraine::models {

using LoadArchitecture = std::unique_ptr<Architecture> (*)(Loader&);

inline constexpr bool kHasDraftHead = true;

struct KnownArchitecture {
  std::string_view name;  ///< As `general.architecture` has it.
  LoadArchitecture load;
  bool has_draft_head = false;  ///< Whether it has a `load_draft_head`.
};

/// What `architectures()` returns in each family's model.cpp. See cmake/families.cmake.
std::vector<KnownArchitecture> all_architectures();

/// By the name that files give it. Throws `Error` if there is none.
KnownArchitecture find_architecture(const std::string& name);

/// False only for an architecture that is known to have none.
bool may_have_draft_head(std::string_view name);

}  // namespace moraine::models
