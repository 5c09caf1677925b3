// Opens the devices that --devices names, as the run settings configure them.
#pragma once

#include "kernels/core/plugin.h"
#include "models/config.h"

namespace ingot {

struct DeviceChoice {
  std::string devices;  // as --devices takes them; empty for the first GPU, or else the CPU
  fs::path cache = {};
};

// Returns the --cache folder, or else `ingot` in the user's cache folder.
fs::path cache_folder(const DeviceChoice& choice);

// Describes the device, the precision and any other ranks, for a message.
std::string describe(const Runtime& runtime);

// This process's devices. Refuses one that does not exist.
class Devices {
 public:
  Devices(const DeviceChoice& choice, const Settings& settings,
          const Processes::Place& on_host = {0, 1});

  int count() const { return int(indices_.size()); }
  // Logs why there is no GPU, if the run fell back to the CPU.
  void explain() const;
  // Opens a device, and must run on the thread that will use it. CPU ranks divide the cores among
  // them, unless `alone` says that this is the only one running.
  Runtime open(int local_rank, bool alone = false) const;
  // To open a device with other options than the settings give, copy these and change them.
  const DeviceOptions& options() const { return wanted_.options; }
  Runtime open(int local_rank, const DeviceOptions& options) const;

 private:
  Settings settings_;
  DeviceConfig wanted_;
  int processes_on_host_;
  std::optional<Gpus> gpus_;  // unset for the CPU
  std::vector<int> indices_;
  std::string why_no_gpu_;
};

}  // namespace ingot
