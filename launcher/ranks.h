// Gives each device of a run a thread, a runtime and a communicator.
#pragma once

#include "launcher/devices.h"
#include "launcher/failure.h"

namespace ingot {

// Runs `work` once for each device that --devices names. Refuses ranks whose settings differ.
void on_each_device(const DeviceChoice& choice, const Settings& settings, Processes* processes,
                    const std::function<void(Runtime&)>& work, const FatalHandler& on_fatal = {});

// Like on_each_device, and among any processes of mpirun, for ranks that each work on cases of
// their own. They talk only through their group, and get no communicator.
void on_separate_devices(const DeviceChoice& choice, const Settings& settings,
                         const std::function<void(Runtime&)>& work);

// Refuses on every rank unless `facts` is the same on all. The message names the keys that differ,
// and ends with `cure`.
void require_agreement(const ProcessGroup& group, const Json& facts, const std::string& cure);

}  // namespace ingot
