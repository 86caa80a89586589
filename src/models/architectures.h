#pragma once

#include <memory>
#include <string>

#include "models/architecture.h"

namespace moraine::models {

using LoadArchitecture = std::unique_ptr<Architecture> (*)(Loader&);

/// By the name that files give it. Throws `Error` if there is none.
LoadArchitecture find_architecture(const std::string& name);

// Each is defined in the file of its name.
std::unique_ptr<Architecture> load_deepseek41(Loader& loader);
std::unique_ptr<Architecture> load_granitemoe(Loader& loader);
std::unique_ptr<Architecture> load_llama(Loader& loader);
std::unique_ptr<Architecture> load_muse_glimmer(Loader& loader);
std::unique_ptr<Architecture> load_qwen3(Loader& loader);
std::unique_ptr<Architecture> load_qwen35(Loader& loader);
std::unique_ptr<Architecture> load_qwen35moe(Loader& loader);
std::unique_ptr<Architecture> load_qwen3moe(Loader& loader);
std::unique_ptr<Architecture> load_qwen3next(Loader& loader);
std::unique_ptr<Architecture> load_qwen4exp(Loader& loader);

}  // namespace moraine::models
