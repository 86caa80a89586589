#pragma once

#include <string>
#include <string_view>

#include "text/grammar/shape.h"
#include "text/reply/json_repairer.h"

// Calls in tags write their values without quotes, so only the tool's schema tells a string from the rest.
namespace moraine::text {

/// The JSON for a value. It is a string unless it reads as another of `types`.
std::string read_raw_value(std::string_view raw, Types types);

/// Does the same for a value that is arriving. A long one is passed on as soon as its type is certain.
class RawValue {
 public:
  explicit RawValue(Types types) : types_(types) {}

  // These append to `json`. They return false if a value that is being passed on as an array or object proves none.
  bool push(std::string_view raw, std::string& json);
  bool finish(std::string& json);

 private:
  enum class State { kHeld, kText, kStructure };

  void decide(std::string& json);

  Types types_;
  State state_ = State::kHeld;
  std::string held_;
  JsonRepairer repairer_;
  std::string repaired_;
  bool may_be_json_ = true;
};

}  // namespace moraine::text
