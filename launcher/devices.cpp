#include "launcher/devices.h"

#include <boost/algorithm/string.hpp>
#include <thread>

#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot {
namespace {

constexpr size_t kMaxDevices = 64;

std::vector<std::string> listed_names(const std::string& list) {
  std::vector<std::string> names = split_text(lowercase(list), ",");
  for (std::string& name : names) boost::trim(name);
  if (names.size() > kMaxDevices)
    refuse("--devices: names over {} devices. Use several processes", kMaxDevices);
  const auto is_gpu = [](const std::string& name) { return parse_integer(name).value_or(-1) >= 0; };
  const bool one_word = names.size() == 1 && (names[0] == "all" || names[0].empty());
  if (!one_word && !std::ranges::all_of(names, is_gpu) &&
      std::ranges::count(names, "cpu") != std::ssize(names)) {
    refuse(
        "--devices {}: is not a device, nor a list of one kind. Give GPUs' numbers as in 0,1, or "
        "all, or cpu",
        list);
  }
  return names;
}

// Unless GPUs are given by number, they are dealt round-robin to the processes on a host.
std::vector<int> gpu_indices(const std::vector<std::string>& names, int gpus,
                             const Processes::Place& on_host) {
  if (names[0].empty()) return {on_host.index % gpus};
  std::vector<int> indices;
  if (names[0] == "all") {
    for (int index = on_host.index % gpus; index < gpus; index += on_host.count)
      indices.push_back(index);
    return indices;
  }
  for (const std::string& name : names) {
    const int64_t index = parse_integer(name).value_or(0);
    if (index >= gpus) refuse("--devices: there is no GPU {}. Choose from 0 to {}", name, gpus - 1);
    indices.push_back(int(index));
  }
  return indices;
}

}  // namespace

fs::path cache_folder(const DeviceChoice& choice) {
  if (!choice.cache.empty()) return choice.cache;
  fs::path usual = usual_cache_folder();
  if (usual.empty()) refuse("neither XDG_CACHE_HOME nor HOME is set. Name a folder with --cache");
  std::error_code absent;
  fs::permissions(usual, fs::perms::owner_all, absent);  // it holds copies of private scans
  return usual;
}

std::string describe(const Runtime& runtime) {
  std::string own = describe_device(runtime);
  if (!runtime.communicator) return own;
  return fmt::format("{}; {} rank{} over {}", own, runtime.group.size(),
                     runtime.group.size() == 1 ? "" : "s", runtime.communicator->description());
}

Devices::Devices(const DeviceChoice& choice, const Settings& settings,
                 const Processes::Place& on_host)
    : settings_(settings), wanted_(settings), processes_on_host_(on_host.count) {
  wanted_.options.plan_cache = cache_folder(choice) / kPlansFolder;
  const std::vector<std::string> names = listed_names(choice.devices);
  indices_.resize(names.size());
  if (names[0] == "cpu") return;

  const Gpus gpus;
  if (gpus.count() > 0) {
    indices_ = gpu_indices(names, gpus.count(), on_host);
    gpus_ = gpus;
  } else if (names[0].empty()) {
    why_no_gpu_ = gpus.why_none();
  } else {
    refuse("--devices {}: there is no GPU: {}. Use --devices cpu", choice.devices, gpus.why_none());
  }
}

Runtime Devices::open(int local_rank, bool alone) const {
  DeviceOptions options = wanted_.options;
  if (options.threads == 0 && !alone) {
    // mpirun may have given this process cores of its own, or left it free on all of them.
    const int cores = std::min(cpu::usable_cores(),
                               int(std::thread::hardware_concurrency()) / processes_on_host_);
    options.threads = std::max(cores / count(), 1);
  }
  return open(local_rank, options);
}

Runtime Devices::open(int local_rank, const DeviceOptions& options) const {
  return runtime_on(gpus_ ? gpus_->open(indices_[local_rank], options) : cpu::open_device(options),
                    settings_);
}

void Devices::explain() const {
  if (!why_no_gpu_.empty()) note("no GPU: {}", why_no_gpu_);
}

}  // namespace ingot
