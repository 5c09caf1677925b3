// The C boundary: turns exceptions into statuses, and messages and progress into callbacks.
#pragma once

#include <ingot/ingot.h>

#include "engine/error.h"
#include "engine/progress_callback.h"
#include "io/console.h"

namespace ingot::api {

// An error that carries its own C status.
class CallError : public std::runtime_error {
 public:
  CallError(ingot_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  ingot_status status() const { return status_; }

 private:
  ingot_status status_;
};

template <class... Arguments>
[[noreturn]] void fail(ingot_status status, fmt::format_string<Arguments...> message,
                       Arguments&&... arguments) {
  throw CallError(status, fmt::format(message, std::forward<Arguments>(arguments)...));
}

template <class T>
T& non_null(T* pointer, const char* name) {
  if (!pointer) fail(INGOT_INVALID_ARGUMENT, "{} is null", name);
  return *pointer;
}

inline void check_constant(int32_t value, int32_t first, int32_t last, const std::string& name) {
  if (value < first || value > last)
    fail(INGOT_INVALID_ARGUMENT, "{} is {}, which is none of its constants", name, value);
}

// One call's stream and callbacks. While it lives, this thread's messages go to the caller.
class Caller {
 public:
  explicit Caller(const ingot_call* call);

  void* stream() const { return call_.stream; }
  // Is empty if the caller wants no progress, so that the device need not be synchronised.
  ProgressCallback on_progress() const;
  // Reports progress, and throws if the caller cancels.
  void report(double done) const;
  // Reports completion. The result is already written, so the call can no longer be cancelled.
  void report_end() const;

 private:
  ingot_call call_;
  ScopedNoteHandler notes_;
};

const char* last_error();
// These two set this thread's last error. An InputError with no specific cause maps to `refused`.
ingot_status succeeded() noexcept;
ingot_status failed_with_current_exception(ingot_status refused) noexcept;

ingot_status guarded(const ingot_call* call, ingot_status refused, const auto& work) noexcept {
  try {
    const Caller caller(call);
    caller.report(0);
    work(caller);
    caller.report_end();
    return succeeded();
  } catch (...) {
    return failed_with_current_exception(refused);
  }
}

}  // namespace ingot::api
