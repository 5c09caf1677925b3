// A command's work in one of several processes that mpirun started, or in one alone.
#pragma once

#include <functional>

#include "engine/distributed/processes.h"
#include "io/config/settings.h"
#include "launcher/failure.h"

namespace ingot {

bool is_one_of_several_processes();

// `work` gets null unless there are several. Only the first shows notes and progress, and a failure
// of any ends them all.
void among_processes(const Settings* settings, const std::function<void(Processes*)>& work,
                     const FatalHandler& on_fatal = {});

// For a wait on other processes while no supervisor runs. It cannot be interrupted, so this process
// exits if it lasts too long, and mpirun then ends the rest.
void within(double seconds, const std::string& stage, const std::function<void()>& action);

}  // namespace ingot
