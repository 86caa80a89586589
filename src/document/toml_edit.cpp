#include "document/toml_edit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "document/toml.h"

namespace moraine::document {
namespace {

using Keys = std::span<const std::string>;
using Values = std::map<KeyPath, std::string>;

void collect(const toml::node& node, KeyPath& path, Values& values) {
  if (!node.is_table()) {
    std::ostringstream printed;
    printed << toml::toml_formatter(node);
    values[path] = printed.str();
    return;
  }
  for (const auto& [key, inner] : *node.as_table()) {
    path.emplace_back(key.str());
    collect(inner, path, values);
    path.pop_back();
  }
}

/// All that a document says, whatever its layout.
Values values_of(const toml::table& root) {
  KeyPath path;
  Values values;
  collect(root, path, values);
  return values;
}

std::string dotted(Keys keys) {
  std::string text;
  for (const std::string& key : keys) {
    const bool is_bare =
        lower_case(key).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
    text += (text.empty() ? "" : ".") + (is_bare && !key.empty() ? key : toml_string(key));
  }
  return text;
}

/// TOML has many ways to write a table. An edit is therefore a list of attempts, and the first one counts that says
/// exactly what is wanted.
class Editor {
 public:
  Editor(std::string text, const KeyPath& path, const std::string& name)
      : text_(std::move(text)),
        path_(path),
        name_(name),
        newline_(text_.find("\r\n") == std::string::npos ? "\n" : "\r\n") {
    if (!text_.empty() && !text_.ends_with('\n')) text_ += newline_;
    root_ = parse_toml(text_, name_);
    for (table_ = &root_; depth_ + 1 < path_.size(); ++depth_) {
      const toml::table* inner = table_->get_as<toml::table>(path_[depth_]);
      if (inner == nullptr) return;
      table_ = inner;
    }
    value_ = table_->get(path_.back());
  }

  bool has_value() const { return value_ != nullptr; }

  std::string set(const std::string& value) const {
    Values wanted = values_of(root_);
    wanted[path_] = values_of(parse_toml("value = " + value + "\n", "The new value")).begin()->second;
    if (value_ == nullptr) return first_that_says(wanted, insertions(value));
    return first_that_says(wanted, {replace(offset(value_->source().begin), offset(value_->source().end), value)});
  }

  std::string remove() const {
    Values wanted = values_of(root_);
    wanted.erase(path_);
    const size_t begin = offset(table_->find(path_.back())->first.source().begin);
    const size_t end = offset(value_->source().end);
    const size_t next = text_.find_first_not_of(" \t", end);
    const size_t comma_before = std::min(text_.rfind(',', begin), begin);
    // A comment after the value stays. The other attempts are for a table in braces.
    return first_that_says(wanted,
                           {replace(line_start(begin), text_[next] == '#' ? next : line_end(end), ""),
                            replace(begin, next + 1, ""), replace(begin, end, ""), replace(comma_before, end, "")});
  }

 private:
  /// Columns count characters.
  size_t offset(toml::source_position position) const {
    size_t at = 0;
    for (toml::source_index line = 1; line < position.line; ++line) at = line_end(at);
    for (toml::source_index column = 1; column < position.column && at < text_.size(); ++column) {
      ++at;
      while ((text_[at] & 0xC0) == 0x80) ++at;
    }
    return at;
  }

  size_t line_start(size_t at) const { return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1; }
  /// Past the line's break.
  size_t line_end(size_t at) const { return std::min(text_.find('\n', at), text_.size() - 1) + 1; }

  std::string replace(size_t begin, size_t end, const std::string& with) const {
    return text_.substr(0, begin) + with + text_.substr(end);
  }
  std::string insert(size_t at, const std::string& addition) const { return replace(at, at, addition); }

  /// After the comments that open the file, unless they belong to a table's header.
  size_t top() const {
    size_t at = 0;
    while (text_[at] == '#') at = line_end(at);
    return text_[at] == '[' ? 0 : at;
  }

  /// Below the table's last value, with the same indentation or dotted prefix.
  std::string after_last_value(const std::string& line) const {
    size_t key_at = 0;
    size_t end = 0;
    for (const auto& [key, node] : *table_) {
      if (node.is_table() || node.is_array_of_tables() || offset(node.source().end) < end) continue;
      key_at = offset(key.source().begin);
      end = offset(node.source().end);
    }
    if (end == 0) return text_;
    return insert(line_end(end), text_.substr(line_start(key_at), key_at - line_start(key_at)) + line);
  }

  std::vector<std::string> insertions(const std::string& value) const {
    const auto pair = [&](size_t first_key) { return dotted(Keys(path_).subspan(first_key)) + " = " + value; };
    const size_t opening = offset(table_->source().begin);
    if (table_->is_inline()) return {insert(opening + 1, " " + pair(depth_) + (table_->empty() ? " " : ","))};

    const size_t last = path_.size() - 1;
    const std::string line = pair(last) + newline_;
    const std::string section = fmt::format("{0}[{1}]{0}{2}", newline_, dotted(Keys(path_).first(last)), line);
    if (depth_ < last) return {text_ + section};
    return {after_last_value(line), insert(last == 0 ? top() : line_end(opening), line), text_ + section};
  }

  std::string first_that_says(const Values& wanted, const std::vector<std::string>& attempts) const {
    const auto found = std::ranges::find_if(attempts, [&](const std::string& attempt) {
      try {
        return values_of(parse_toml(attempt, name_)) == wanted;
      } catch (const Error&) {
        return false;
      }
    });
    if (found == attempts.end())
      fail("Cannot change {} in {} without harming the rest. Edit it by hand.", dotted(path_), name_);
    return *found;
  }

  std::string text_;
  const KeyPath& path_;
  const std::string& name_;
  std::string newline_;
  toml::table root_;
  const toml::table* table_ = nullptr;  ///< The innermost one on the path that exists.
  size_t depth_ = 0;                    ///< How many keys lead to it.
  const toml::node* value_ = nullptr;
};

}  // namespace

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const bool is_control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
    quoted += is_control ? fmt::format("\\u{:04X}", static_cast<unsigned char>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

std::string toml_as_json(std::string_view text, const std::string& name) {
  const toml::table root = parse_toml(text, name);
  std::ostringstream printed;
  printed << toml::json_formatter(root);
  return printed.str();
}

std::string with_toml_value(std::string text, const KeyPath& path, const std::string& value, const std::string& name) {
  return Editor(std::move(text), path, name).set(value);
}

std::string without_toml_value(std::string text, const KeyPath& path, const std::string& name) {
  const Editor editor(text, path, name);
  if (editor.has_value()) return editor.remove();
  return text;
}

}  // namespace moraine::document
