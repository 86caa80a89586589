#include "text/reply/raw_value.h"

#include <utility>

#include "base/ascii.h"
#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

constexpr size_t kShortValueBytes = 128;

Types type_of(std::string_view json) {
  constexpr std::string_view kFirstBytes = "ntf\"[{";
  constexpr Types kTypes[] = {kNull, kTrue, kFalse, kString, kArray, kObject};
  const size_t index = kFirstBytes.find(json[0]);
  return index == std::string_view::npos ? kNumber : kTypes[index];
}

/// Templates print earlier calls as Python would, and models copy that. `(a)` or `NONE` is more likely a string.
bool reads_as_other_than_string(std::string_view text) {
  return text.starts_with('[') || text.starts_with('{') || text == "True" || text == "False" || text == "None" ||
         is_json(text);
}

}  // namespace

std::string read_raw_value(std::string_view raw, Types types) {
  const std::optional<std::string> json = types == kString ? std::nullopt : repair_json(raw);
  if (!json) return quote(raw);
  const Types type = type_of(*json);
  if ((types & kString) == 0) return type == kString ? read_raw_value(unquote(*json), types) : *json;
  return type != kString && (types & type) != 0 && reads_as_other_than_string(trim(raw)) ? *json : quote(raw);
}

bool RawValue::push(std::string_view raw, std::string& json) {
  if (state_ == State::kText) {
    json += escape_bytes(raw);
    return true;
  }
  for (const char byte : raw) may_be_json_ = may_be_json_ && repairer_.push(byte, repaired_);
  if (state_ == State::kHeld) {
    held_ += raw;
    if (held_.size() > kShortValueBytes) decide(json);
  }
  if (state_ != State::kStructure) return true;
  json += std::exchange(repaired_, {});
  return may_be_json_;
}

void RawValue::decide(std::string& json) {
  if (types_ == kString || !may_be_json_) {
    state_ = State::kText;
    json += '"' + escape_bytes(held_);
  } else if ((types_ & kString) == 0 && repairer_.is_in_brackets()) {
    state_ = State::kStructure;
  }
}

bool RawValue::finish(std::string& json) {
  if (state_ == State::kStructure) return repairer_.is_complete();
  json += state_ == State::kText ? "\"" : read_raw_value(held_, types_);
  return true;
}

}  // namespace moraine::text
