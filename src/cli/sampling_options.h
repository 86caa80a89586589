#pragma once

#include <set>
#include <string>

#include "cli/command.h"
#include "engine/sampler.h"

namespace moraine::gguf {
class Metadata;
}

namespace moraine::cli {

/// The flags that steer sampling. What the user leaves open, a model's file may decide.
class SamplingOptions {
 public:
  /// The seed is random unless it is given.
  void add_to(Command& command);

  /// Throws `UsageError` for a flag that is out of range.
  void check() const { engine::check(values_); }
  bool has_seed() const { return chosen_.contains("seed"); }

  /// With the file's `general.sampling` keys in place of Moraine's defaults. An unusable one costs a warning.
  engine::Sampling for_model(const gguf::Metadata& metadata) const;

 private:
  engine::Sampling values_;
  std::set<std::string> chosen_;  ///< The keys of the options that a flag, a variable or the settings file has set.
};

}  // namespace moraine::cli
