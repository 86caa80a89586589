#pragma once

#include "gguf/reader.h"

namespace moraine::models {

/// Throws `Error`, naming the key, if a model's file asks for something that changes its answers in llama.cpp or Ollama
/// and that no architecture here applies. Keys that concern one kind of block are checked by that block.
void refuse_unsupported(const gguf::Reader& file);

}  // namespace moraine::models
