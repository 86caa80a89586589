#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "compute/operations.h"
#include "gguf/reader.h"

namespace moraine::engine::cache {

/// Names a KV page or a checkpoint by all that its bytes depend on. It comes from SHA-256, so that no prompt can be
/// made to get the state of another.
using Key = std::array<uint8_t, 32>;

/// When something was last used, in nanoseconds of the file system's clock. No two things in a cache have the same.
using UseTime = int64_t;

Key derive(const Key& parent, std::span<const std::byte> content);

/// Derives from `key` by a model's headers and a sample of each tensor, so all copies of a file give the same.
Key fingerprint(const gguf::Reader& model, Key key = {});

/// The key of the empty prefix. It changes with the model's files as they were opened, the program's, the device and
/// the type of KV. Throws `platform::FileChanged`.
Key root_key(const gguf::Reader& model, std::string_view device, compute::KvType kv_type);

}  // namespace moraine::engine::cache
