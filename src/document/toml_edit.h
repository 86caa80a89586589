#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Changes one value in the text of a TOML file, and leaves the rest as it was typed: comments, order and line ends.
/// Each result is read back and compared. Errors call the file `name`.
namespace moraine::document {

/// The names of the tables that lead to a value, and then its own.
using KeyPath = std::vector<std::string>;

/// Any text as a string of TOML.
std::string toml_string(std::string_view text);

/// All that the text says.
std::string toml_as_json(std::string_view text, const std::string& name);

/// `value` is TOML: `6`, `"off"`. Tables are added as needed.
std::string with_toml_value(std::string text, const KeyPath& path, const std::string& value, const std::string& name);

/// The text stays as it is if it has no such value.
std::string without_toml_value(std::string text, const KeyPath& path, const std::string& name);

}  // namespace moraine::document
