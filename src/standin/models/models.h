#pragma once

#include <string_view>
#include <vector>

#include "standin/layout.h"
#include "standin/mix.h"

/// For each family of models: its keys and tensors, and the published files of the model with a given name.
namespace moraine::standin {

/// Llama, and Qwen up to 3.6.
void lay_out_qwen(Layout& layout);
std::vector<Mix> qwen_mixes(std::string_view name);

void lay_out_flash_next(Layout& layout);
std::vector<Mix> flash_next_mixes(std::string_view name);

void lay_out_deepseek(Layout& layout);
std::vector<Mix> deepseek_mixes(std::string_view name);

void lay_out_glimmer(Layout& layout);
std::vector<Mix> glimmer_mixes(std::string_view name);

}  // namespace moraine::standin
