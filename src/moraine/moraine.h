#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Moraine as a library, for C++17 and later. A failure is thrown as a `std::exception` whose message names the cause.
///
/// Source that uses this header goes on compiling within a major version: structs gain fields only at their end, with
/// defaults that keep the behaviour, and `Stop` may gain values.
namespace moraine {

/// What is left unset is planned for the machine.
struct LoadOptions {
  std::optional<std::vector<int>> gpus;   ///< By number. An empty list keeps to the CPU.
  std::vector<std::uint64_t> vram_bytes;  ///< For each GPU, a cap on all that the process holds there.
  std::optional<std::uint64_t> ram_bytes;
  std::optional<int> threads;
  std::optional<int> context;  ///< The most tokens of a prompt and its answer together.
  /// Is told how many bytes have been loaded, perhaps on another thread. It may throw to give up.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  /// The file with the vision tower, `off`, or `auto` for the one beside the model.
  std::filesystem::path mmproj = "auto";
};

struct Message {
  std::string role;  ///< `system`, `user` or `assistant`.
  std::string content;
  /// The bytes of PNG, JPEG, WebP or GIF files, which the user shows before the content. If one cannot be read, `chat`
  /// throws for the last message, and tells the model so for an earlier one.
  std::vector<std::string> images{};
};

/// As the value of a sampling setting: take what the model's file recommends, or else Moraine's default.
inline constexpr float kDefault = std::numeric_limits<float>::quiet_NaN();
/// The same for `top_k`.
inline constexpr int kDefaultTopK = -1;

struct GenerateOptions {
  std::optional<int> max_tokens;  ///< Unset goes on until the model ends its answer or the context is full.
  float temperature = kDefault;   ///< 0 always takes the likeliest token.
  int top_k = kDefaultTopK;       ///< 0 keeps all.
  float top_p = kDefault;
  float min_p = kDefault;
  float repeat_penalty = kDefault;
  std::optional<std::uint64_t> seed;  ///< Unset is random.

  // These are called on the calling thread. Either may return false to cancel the answer.

  /// Is told how many of the prompt's new tokens have been prefilled.
  std::function<bool(std::uint64_t done, std::uint64_t total)> on_prompt;
  /// Gets the answer as it is written, in pieces that are each valid UTF-8.
  std::function<bool(std::string_view piece)> on_text;
};

enum class Stop { kEnd, kMaxTokens, kContextFull, kCancelled };

struct Reply {
  std::string text;  ///< All that the model wrote. Pass it back as the assistant's message.
  Stop stop = Stop::kEnd;
  int prompt_tokens = 0;
  int reused_tokens = 0;  ///< Those of the prompt that the prefix cache had from earlier calls.
  int answer_tokens = 0;
  std::string reasoning;  ///< The part of a chat's text that is the model's thought, without its markup.
  std::string content;    ///< The part that is its answer.
};

/// A loaded model. It writes one answer at a time: a call made during another one throws. It has a prefix cache, so
/// a prompt that extends an earlier one is not prefilled from the start. It stays usable after a call has thrown.
class __attribute__((visibility("default"))) Model {
 public:
  /// `file` is a GGUF file or any of its shards.
  explicit Model(const std::filesystem::path& file, const LoadOptions& options = {});
  /// `draft` is `auto` as above, `off`, `lookup`, `mtp` or the file of a draft head. It changes only the speed.
  Model(const std::filesystem::path& file, const LoadOptions& options, std::string_view draft);
  /// The source may then only be assigned to or destroyed.
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// The assistant's next turn, through the model's chat template. No text in a message can spell a control token.
  Reply chat(const std::vector<Message>& messages, const GenerateOptions& options = {});
  /// Continues a text without the template. The text can spell control tokens.
  Reply complete(std::string_view prompt, const GenerateOptions& options = {});

  /// The most tokens of a prompt and its answer together.
  int context() const;
  /// Whether it has a vision tower.
  bool takes_images() const;

 private:
  class __attribute__((visibility("hidden"))) Parts;
  std::unique_ptr<Parts> parts_;
};

/// That of the library, such as `0.1.0`.
__attribute__((visibility("default"))) std::string_view version();

}  // namespace moraine
