#include "launcher/failure.h"

#include <mutex>
#include <thread>

#include "engine/error.h"
#include "io/console.h"
#include "kernels/core/device.h"

namespace ingot {

bool is_impossible_path(const std::filesystem::filesystem_error& error) {
  return error.code() == std::errc::filename_too_long ||
         error.code() == std::errc::too_many_symbolic_link_levels;
}

int report_failure(const std::exception_ptr& cause, const std::string& who) {
  const auto fail = [&](int status, const std::string& message) {
    print_line(fmt::format("error{}: {}", who, message));
    return status;
  };
  try {
    std::rethrow_exception(cause);
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    if (!is_impossible_path(error)) return fail(kFailure, error.what());
    return fail(kBadInput, fmt::format("{}: cannot be a path: {}. Correct it",
                                       error.path1().string(), error.code().message()));
  } catch (const OutOfMemory& error) {
    return fail(kFailure,
                std::string(error.what()) + ". Free some memory, or use a smaller batch or input");
  } catch (const std::bad_alloc&) {
    return fail(kFailure, "the host is out of memory");
  } catch (const std::exception& error) {
    return fail(kFailure, error.what());
  }
}

void exit_now(const std::exception_ptr& cause, Processes* processes, const FatalHandler& on_fatal) {
  static std::mutex one_cause;
  one_cause.lock();
  if (on_fatal) on_fatal(cause);
  if (!processes) std::_Exit(report_failure(cause));
  // Often every process hits the same error. The others wait, so that only process 0 reports it.
  const int index = processes->in_run().index;
  if (index > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  const int status = report_failure(cause, index > 0 ? fmt::format(" in process {}", index) : "");
  processes->abort(status);
  std::_Exit(status);
}

}  // namespace ingot
