#include <algorithm>
#include <optional>

#include "base/ascii.h"
#include "text/reply/call_reader.h"
#include "text/reply/json_repairer.h"
#include "text/reply/json_text.h"
#include "text/reply/marked_strings.h"

namespace moraine::text {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

class JsonCallReader final : public CallReader {
 public:
  JsonCallReader(CallLayout layout, ParameterTypes& types) : layout_(layout), types_(types), is_in_head_(has_head()) {}

  Status push(char byte) override {
    if (is_in_head_) return read_head(byte);
    if (layout_ != CallLayout::kMarked) return read_body(byte);
    for (const char plain : marked_strings_.push(byte)) {
      if (const Status status = read_body(plain); status != Status::kMore) return status;
    }
    return Status::kMore;
  }

  bool finish() override {
    std::string json;
    if (is_broken_ || !repairer_.finish(json)) return false;
    read(has_head() ? json + "}" : json);
    return has_calls_ && !is_broken_;
  }

 private:
  /// What a member of a call's object stands for.
  enum class Role {
    kName,
    kWrapper,    ///< The call itself, as in OpenAI's `{"function": {"name": …}}`.
    kEarly,      ///< It waits for the name.
    kArguments,  ///< An object that holds them.
    kEncoded,    ///< A string that holds such an object.
    kBeside,     ///< One argument, beside the name.
    kIgnored,
  };

  bool has_head() const { return layout_ == CallLayout::kAfterName || layout_ == CallLayout::kMarked; }

  /// A name before the arguments is read as the start of the usual object.
  Status read_head(char byte) {
    if (is_space(byte) || head_.size() == kMaxNameBytes) return Status::kRefused;
    head_ += byte;
    const bool is_marked = layout_ == CallLayout::kMarked;
    if (!head_.ends_with(is_marked ? "{" : kArgumentsMark)) return Status::kMore;
    is_in_head_ = false;
    if (is_marked && head_.starts_with(kCallMark)) head_.erase(0, kCallMark.size());
    read(R"({"name": )" + quote(head_.substr(0, head_.find_first_of("[{"))) + R"(, "arguments": )");
    return is_marked ? read_body(byte) : Status::kMore;
  }

  Status read_body(char byte) {
    std::string json;
    const bool fits = repairer_.push(byte, json);
    read(json);
    // A tag may follow a call that only lacks its brackets. After anything else, closing them would drop arguments.
    if (!fits && byte != '<') is_broken_ = true;
    if (!fits || is_broken_) return Status::kRefused;
    return repairer_.is_complete() ? Status::kDone : Status::kMore;
  }

  Role role_of(char first) const {
    if (name_.empty()) {
      if (first == '"' && is_among(key_, {"name", "function", "tool", "tool_name"})) return Role::kName;
      return first == '{' && key_ == "function" ? Role::kWrapper : Role::kEarly;
    }
    const bool is_usual = is_among(key_, {"arguments", "parameters"});
    if (is_usual && first == '{') return Role::kArguments;
    if (types_.is_listed(name_, key_)) return Role::kBeside;
    if (is_usual || is_among(key_, {"args", "params", "input"})) {
      if (first == '{') return Role::kArguments;
      if (first == 'n') return Role::kIgnored;
      if (is_usual || first == '"') return Role::kEncoded;
    }
    return is_among(key_, {"id", "type"}) ? Role::kIgnored : Role::kBeside;
  }

  void read(std::string_view json) {
    for (size_t i = 0; i < json.size() && !is_broken_; ++i) read(json[i]);
  }

  void read(char byte) {
    const bool is_mark = scanner_.push(byte);
    const size_t depth = scanner_.open().size();
    if (call_depth_ == 0) {
      if (is_mark && byte == '{') call_depth_ = depth;
    } else if (depth < call_depth_) {
      end_object();
    } else if (is_mark && depth == call_depth_ && byte == ',') {
      end_member();
    } else if (has_key_) {
      read_value(byte);
    } else if (is_mark && byte == ':') {
      key_ = unquote(std::exchange(text_, {}));
      has_key_ = true;
    } else {
      text_ += byte;
    }
  }

  void read_value(char byte) {
    if (!role_) {
      if (is_space(byte)) return;
      role_ = role_of(byte);
      if (role_ == Role::kArguments) return;
      if (role_ == Role::kWrapper) return enter_wrapper();
      if (role_ == Role::kBeside) {
        if (layout_ == CallLayout::kBare && !types_.is_listed(name_, key_)) is_broken_ = true;
        open_argument();
        write(quote(key_) + ": ");
      }
    }
    text_ += byte;
    // White space and braces wait, as they may be those that end the value.
    const bool passes = role_ == Role::kBeside || (role_ == Role::kArguments && byte != '}');
    if (!passes || is_space(byte)) return;
    if (role_ == Role::kArguments && !std::exchange(has_members_, true)) open_argument();
    write(std::exchange(text_, {}));
  }

  void enter_wrapper() {
    call_depth_ = scanner_.open().size();
    early_.clear();
    end_member();
  }

  void end_member() {
    const std::optional<Role> role = std::exchange(role_, {});
    const std::string text = std::exchange(text_, {});
    has_key_ = has_members_ = false;
    if (role == Role::kEarly) early_.emplace_back(key_, text);
    if (role == Role::kArguments) write(text.substr(0, text.rfind('}')));
    if (role == Role::kEncoded) decode_arguments(text);
    if (role == Role::kName) take_name(unquote(text));
  }

  void take_name(std::string_view name) {
    name_ = types_.tool_meant_by(name);
    if (layout_ == CallLayout::kBare && !types_.is_tool(name_)) is_broken_ = true;
    if (name_.empty() || is_broken_) return;
    open_call(name_);
    for (const auto& [key, value] : std::exchange(early_, {})) read_member(key, value);
  }

  void decode_arguments(std::string_view json) {
    const std::string text = json.starts_with('"') ? unquote(json) : std::string(json);
    if (trim(text).empty()) return;
    const std::optional<std::string> object = repair_json(text);
    if (object && object->starts_with('{')) return read_member("arguments", *object);
    is_broken_ = true;
  }

  void read_member(const std::string& key, std::string_view value) {
    key_ = key;
    for (const char byte : value) read_value(byte);
    end_member();
  }

  void end_object() {
    end_member();
    is_broken_ = is_broken_ || name_.empty();
    if (is_broken_) return;
    close_call();
    has_calls_ = true;
    name_.clear();
    call_depth_ = 0;
  }

  CallLayout layout_;
  ParameterTypes& types_;
  bool is_in_head_;
  std::string head_;  ///< What precedes the arguments, where the name is not in the object.
  MarkedStrings marked_strings_;
  JsonRepairer repairer_;
  JsonScanner scanner_;    ///< Follows the repaired text.
  size_t call_depth_ = 0;  ///< Of the members of the call's object, or 0 between calls.
  bool has_calls_ = false;
  bool is_broken_ = false;

  std::string name_;
  std::vector<std::pair<std::string, std::string>> early_;

  // The member that is being read.
  std::string key_;
  bool has_key_ = false;
  std::optional<Role> role_;
  std::string text_;          ///< What has not been passed on of its key or value.
  bool has_members_ = false;  ///< The object of arguments is not empty.
};

}  // namespace

std::unique_ptr<CallReader> read_json_calls(CallLayout layout, ParameterTypes& types) {
  return std::make_unique<JsonCallReader>(layout, types);
}

}  // namespace moraine::text
