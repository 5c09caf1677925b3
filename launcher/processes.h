// A command's work in one of several processes that mpirun started, or in one alone.
#pragma once

#include <functional>

#include "engine/ranks/processes.h"

namespace ingot {

// `work` gets null unless there are several. Only the first shows notes and progress, and a failure
// of any ends them all.
void among_processes(const std::function<void(Processes*)>& work);

}  // namespace ingot
