#pragma once

#include "base/error.h"

namespace moraine::compute {

/// A GPU gave up spinning for the host, as when the process is paused, and ran the rest of the step on zeros. Whatever
/// the step wrote is wrong, but the device can go on.
class __attribute__((visibility("default"))) StepTimedOut : public Error {
 public:
  using Error::Error;
};

}  // namespace moraine::compute
