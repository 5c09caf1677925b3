// From an exception to a message and an exit status.
#pragma once

#include <exception>

#include "engine/ranks/processes.h"

namespace ingot {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

// Prints the cause, and gives the status.
int report_failure(const std::exception_ptr& cause);

// Reports it and exits at once, without waiting for any thread. All `processes` end with this one.
[[noreturn]] void exit_now(const std::exception_ptr& cause, Processes* processes);

}  // namespace ingot
