#pragma once

#include <string>
#include <string_view>

// A custom tool takes free text. The model knows it as a function of one string, `input`.
namespace moraine::server {

inline constexpr std::string_view kCustomParameters =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";

/// The arguments of a call with this input.
std::string wrap_input(const std::string& input);

/// Takes the input out of a call's arguments while they arrive.
class CustomInput {
 public:
  /// More of the input, if that is known yet.
  std::string push(std::string_view arguments);
  /// The rest. If the model did not keep to the function, that is all that it wrote.
  std::string finish() const;

 private:
  std::string arguments_;
  size_t next_ = 0;  ///< Within the string, once the arguments have proved to open with it.
};

}  // namespace moraine::server
