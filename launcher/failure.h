// Turns an exception into a message and an exit status.
#pragma once

#include <exception>
#include <filesystem>
#include <functional>

#include "engine/distributed/processes.h"

namespace ingot {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

// Whether the error is a path that is too long or has a link loop. Even fs::exists throws for
// those, and they count as bad input.
bool is_impossible_path(const std::filesystem::filesystem_error& error);

// Prints the error, with `who` after the word "error", and returns the exit status.
int report_failure(const std::exception_ptr& cause, const std::string& who = {});

using FatalHandler = std::function<void(const std::exception_ptr&)>;

// Calls any handler, reports the cause and exits at once, without waiting for any thread. All
// `processes` end with this one.
[[noreturn]] void exit_now(const std::exception_ptr& cause, Processes* processes,
                           const FatalHandler& on_fatal = {});

}  // namespace ingot
