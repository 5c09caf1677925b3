// From --devices and the run settings to open devices.
#pragma once

#include "kernels/core/plugin.h"
#include "models/config.h"

namespace ingot {

struct DeviceChoice {
  std::string devices;  // as --devices takes them; empty for the first GPU, or else the CPU
  fs::path cache = {};
};

// --cache, or else `ingot` in the user's cache folder.
fs::path cache_folder(const DeviceChoice& choice);

// Its device and precision, and any other ranks.
std::string describe(const Runtime& runtime);

// This process's devices. Refuses one that does not exist.
class Devices {
 public:
  Devices(const DeviceChoice& choice, const Settings& settings,
          const Processes::Place& on_host = {0, 1});

  int count() const { return int(indices_.size()); }
  // Says why, if the CPU was not asked for.
  void explain() const;
  // On the thread that will use it. CPU ranks divide the cores among them, unless one is `alone`.
  Runtime open(int local_rank, bool alone = false) const;
  // The same, with changes to what the settings ask for.
  const DeviceOptions& options() const { return wanted_.options; }
  Runtime open(int local_rank, const DeviceOptions& options) const;

 private:
  Settings settings_;
  DeviceConfig wanted_;
  int processes_on_host_;
  std::optional<Gpus> gpus_;  // nothing for the CPU
  std::vector<int> indices_;
  std::string why_no_gpu_;
};

// For a command that uses one device: the first that --devices names. Says which it is.
Runtime open_runtime(const DeviceChoice& choice, const Settings& settings);

}  // namespace ingot
