// Where exceptions become statuses, and notes and progress become callbacks.
#pragma once

#include <ingot/ingot.h>

#include "engine/error.h"
#include "engine/progress_callback.h"
#include "io/console.h"

namespace ingot::api {

// A failure whose status is known where it is found.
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
T& given(T* pointer, const char* name) {
  if (!pointer) fail(INGOT_INVALID_ARGUMENT, "{} is null", name);
  return *pointer;
}

// The caller's side of one call.
class Caller {
 public:
  explicit Caller(const ingot_call* call);

  void* stream() const { return call_.stream; }
  // Empty if nobody watches, so that the device need not be waited for.
  ProgressCallback on_progress() const;
  // Throws if the call is cancelled.
  void report(double done) const;
  // Once the result is written, which nothing can then take back.
  void report_end() const;

 private:
  ingot_call call_;
  DivertedNotes notes_;
};

const char* last_error();
// These keep the message for this thread. A refusal with no cause of its own gives `refused`.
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
