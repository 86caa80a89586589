#pragma once

#include <cstdint>
#include <string_view>

#include "gguf/tensor.h"

/// Tells the user what an unusable file is instead, and what to do. They throw `Error`.
namespace moraine::gguf {

/// `start` is the first bytes of a file that does not begin as GGUF does.
[[noreturn]] void fail_for_content(std::string_view file, std::string_view start);
[[noreturn]] void fail_for_version(std::string_view file, uint32_t version);
[[noreturn]] void fail_for_type(std::string_view file, std::string_view tensor, uint32_t type_id);

/// A fork gives Q2_0's id to smaller blocks. It shows in the `room` that a tensor has before the next one.
void check_for_fork(std::string_view file, const Tensor& tensor, uint64_t room, uint64_t alignment);

}  // namespace moraine::gguf
