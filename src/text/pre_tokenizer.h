#pragma once

#include <string_view>
#include <vector>

#include "text/pattern.h"

namespace moraine::text {

/// Cuts text into the words within which BPE merges, in the way that `tokenizer.ggml.pre` names.
class PreTokenizer {
 public:
  struct Habits {
    bool prefers_whole_words = false;  ///< A word that is in the vocabulary is one token, whatever the merges say.
    bool adds_bos = false;             ///< Unless the file says otherwise.
  };

  /// Fails for an unknown name, with the list of known ones.
  explicit PreTokenizer(std::string_view name);

  const Habits& habits() const { return habits_; }
  /// `text` is valid UTF-8.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  std::vector<Pattern> patterns_;
  Habits habits_;
};

}  // namespace moraine::text
