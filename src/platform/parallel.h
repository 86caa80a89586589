#pragma once

#include <cstddef>
#include <functional>

namespace moraine::platform {

/// Runs `job(0)` to `job(count - 1)` on short-lived threads, one a processor. For slow, one-off work such as writing
/// a model. After a job throws no further one starts, and the exception is passed on.
void run_jobs(size_t count, const std::function<void(size_t index)>& job);

/// The processor time that the calling thread has had.
double thread_seconds();

}  // namespace moraine::platform
