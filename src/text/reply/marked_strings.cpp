#include "text/reply/marked_strings.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "text/reply/json_repairer.h"
#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

std::string marked(std::string_view text) { return fmt::format("{0}{1}{0}", kQuoteMark, text); }

std::string print_marked(const nlohmann::ordered_json& value) {
  if (value.is_string()) return marked(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> members;
  for (const auto& [key, member] : value.items())
    members.push_back((value.is_array() ? "" : (is_bare_key(key) ? key : marked(key)) + ":") + print_marked(member));
  return value.is_array() ? fmt::format("[{}]", fmt::join(members, ","))
                          : fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace

std::string MarkedStrings::push(char byte) {
  std::string passed;
  const bool is_mark = !mark_.push(byte, passed).empty();
  if (is_in_string_) passed = escape_bytes(passed);
  if (is_mark) is_in_string_ = !is_in_string_;
  return is_mark ? passed + '"' : passed;
}

bool is_bare_key(std::string_view key) {
  return !key.empty() && !key.starts_with(' ') && !key.ends_with(' ') &&
         std::ranges::all_of(key, JsonRepairer::is_in_bare_key);
}

std::string with_marked_strings(std::string_view json) { return print_marked(nlohmann::ordered_json::parse(json)); }

}  // namespace moraine::text
