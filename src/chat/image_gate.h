#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "chat/conversation.h"
#include "engine/prompt_image.h"

namespace moraine::chat {

/// Lets only those images into a conversation that the engine will be able to decode and encode. A client sends its
/// history with every turn, so each file's verdict is remembered. Threads may use it at once.
class ImageGate {
 public:
  explicit ImageGate(std::shared_ptr<const engine::ImageTokens> tokens) : tokens_(std::move(tokens)) {}

  /// Throws `Error`, whose message does not quote the file.
  SharedImage open(std::string file) const;

  const engine::ImageTokens& tokens() const { return *tokens_; }

 private:
  /// Empty for a sound file.
  std::string fault_of(const image::Image& image) const;

  std::shared_ptr<const engine::ImageTokens> tokens_;
  mutable std::mutex mutex_;  ///< Also held while a file is verified, since some decoders then hold all its pixels.
  mutable std::map<std::array<uint64_t, 2>, std::string> faults_;  ///< By digest.
};

}  // namespace moraine::chat
