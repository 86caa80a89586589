#pragma once

#include <chrono>
#include <string_view>

#include "platform/http.h"

namespace moraine::hub {

/// Whether the status asks the client to try again.
bool is_busy(const platform::HttpResponse& response);

/// The waits between the tries of one request, as in huggingface_hub. Once five are over, both functions throw
/// `platform::NetworkError` with the cause.
class Backoff {
 public:
  /// Waits for as long as the headers ask, or else for 1, 2, 4, 8 and 8 seconds.
  void wait_after(const platform::HttpResponse& busy);
  /// Waits for a second.
  void wait_after(const platform::NetworkError& error);

 private:
  void wait(std::chrono::seconds time, std::string_view cause);

  int retries_ = 0;
};

}  // namespace moraine::hub
