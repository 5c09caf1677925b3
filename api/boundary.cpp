#include "api/boundary.h"

#include <filesystem>

#include "kernels/core/device.h"

namespace ingot::api {
namespace {

// The buffer has a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 4096> message;

ingot_status set_last_error(ingot_status status, std::string_view text) {
  size_t length = std::min(text.size(), message.size() - 1);
  // Truncate at the start of a UTF-8 character.
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  message[text.copy(message.data(), length)] = '\0';
  return status;
}

}  // namespace

Caller::Caller(const ingot_call* call)
    : call_(call ? *call : ingot_call{}), notes_([this](const std::string& line) {
        if (call_.message) call_.message(call_.user, line.c_str());
      }) {}

ProgressCallback Caller::on_progress() const {
  if (!call_.progress && !call_.cancelled) return {};
  return [this](double done) { report(0.99 * done); };  // the result is still to be written
}

void Caller::report(double done) const {
  if (call_.progress) call_.progress(call_.user, done);
  if (call_.cancelled && call_.cancelled(call_.user) != 0)
    fail(INGOT_CANCELLED, "the call was cancelled");
}

void Caller::report_end() const {
  if (call_.progress) call_.progress(call_.user, 1);
}

const char* last_error() { return message.data(); }

ingot_status succeeded() noexcept { return set_last_error(INGOT_OK, ""); }

ingot_status failed_with_current_exception(ingot_status refused) noexcept {
  try {
    throw;
  } catch (const CallError& error) {
    return set_last_error(error.status(), error.what());
  } catch (const InputError& error) {
    const std::array<ingot_status, 4> by_cause{refused, INGOT_BAD_MODEL, INGOT_NEWER_MODEL,
                                               INGOT_OUT_OF_MEMORY};
    return set_last_error(by_cause[size_t(error.cause())], error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return set_last_error(INGOT_BAD_MODEL, error.what());  // only models are read from files
  } catch (const OutOfMemory& error) {
    return set_last_error(INGOT_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return set_last_error(INGOT_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return set_last_error(INGOT_FAILURE, error.what());
  } catch (...) {
    return set_last_error(INGOT_FAILURE, "a callback threw an exception");
  }
}

}  // namespace ingot::api
