// Runs a command in a single process, or in one of several that mpirun started.
#pragma once

#include <functional>

#include "engine/distributed/processes.h"
#include "io/config/settings.h"
#include "launcher/failure.h"

namespace ingot {

bool is_one_of_several_processes();

// Joins the other MPI processes and runs `work`, which gets null in a single process. Only process
// 0 shows notes and progress, and a failure in any process ends them all.
void among_processes(const Settings* settings, const std::function<void(Processes*)>& work,
                     const FatalHandler& on_fatal = {});

// Runs an `action` that waits for other processes while no watchdog is running. Such a wait cannot
// be interrupted, so on a timeout this process exits, and mpirun then ends the rest.
void with_timeout(double seconds, const std::string& stage, const std::function<void()>& action);

}  // namespace ingot
