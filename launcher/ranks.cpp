#include "launcher/ranks.h"

#include <set>

#include "engine/distributed/host_communicator.h"
#include "engine/distributed/supervisor.h"
#include "io/console.h"
#include "io/text.h"
#include "launcher/processes.h"
#include "models/family.h"

namespace ingot {
namespace {

using Transport = DeviceConfig::Transport;

// NCCL fails or hangs if two ranks share a GPU. It tells GPUs apart by host and identity.
bool each_has_own_gpu(const Runtime& runtime) {
  const char* host = std::getenv("NCCL_HOSTID");
  const std::string gpu = runtime.device->gpu_identity();
  const std::vector<std::string> all = runtime.group.all_gather(gpu + (host ? host : ""));
  return !gpu.empty() && std::set(all.begin(), all.end()).size() == all.size();
}

std::unique_ptr<Communicator> connect(const Runtime& runtime, const Settings& settings) {
  const ProcessGroup& group = runtime.group;
  const Transport transport = DeviceConfig(settings).transport;
  if (transport == Transport::automatic && group.size() == 1) return nullptr;
  const bool fits_nccl = each_has_own_gpu(runtime);
  if (transport == Transport::nccl && !fits_nccl)
    settings["run.transport"].reject("auto or host, unless each rank has a GPU of its own");
  if (transport == Transport::host || !fits_nccl)
    return connect_through_host(group, *runtime.device);

  if (auto nccl = runtime.device->connect(group.rendezvous())) return nccl;
  refuse(
      "this Ingot was built without NCCL. Install it and build again, or pass --set "
      "run.transport=host, which is slower");
}

// Returns the settings that must match on all ranks. Thread counts and paths may differ by host.
Json shared_settings(const Settings& settings) {
  Json facts{{"the version of Ingot", INGOT_VERSION}};
  const Schema roles = roles_of(settings);
  for (const Setting& setting : settings) {
    if (!roles.has_role(setting.key, Schema::kPerHost)) facts[setting.key] = setting.value;
  }
  return facts;
}

// Runs before the ranks are created, since their numbering assumes equal counts.
void require_equal_device_counts(Processes& processes, size_t devices) {
  const std::vector<std::string> counts = processes.all_gather(std::to_string(devices));
  if (std::ranges::count(counts, counts[0]) != std::ssize(counts))
    refuse("the processes have {} devices. Give each equally many with --devices",
           short_list(counts));
}

void run_on_devices(const DeviceChoice& choice, const Settings& settings, Processes* processes,
                    const std::function<void(Runtime&)>& work, const FatalHandler& on_fatal) {
  const DeviceConfig wanted(settings);
  const Devices devices(choice, settings,
                        processes ? processes->on_host() : Processes::Place{0, 1});
  devices.explain();
  if (processes)
    with_timeout(wanted.stall_seconds, "the start of the run",
                 [&] { require_equal_device_counts(*processes, devices.count()); });
  const Supervision supervision{wanted.stall_seconds, [&](const std::exception_ptr& cause) {
                                  exit_now(cause, processes, on_fatal);
                                }};

  run_ranks(devices.count(), processes, supervision, [&](const ProcessGroup& group) {
    if (!group.is_first()) silence_thread();
    require_agreement(group, shared_settings(settings),
                      "Start every process with the same command and files");
    Runtime runtime = devices.open(group.local_rank());
    runtime.group = group;
    require_agreement(group,
                      {{"device", runtime.device->gpu_identity().empty() ? "cpu" : "gpu"},
                       {"precision", precision_name(runtime.dtype)}},
                      "Use devices of one kind, or set run.precision");
    try {
      work(runtime);
    } catch (...) {
      // Tell the other ranks first, since closing the device may wait for them.
      group.local_group().fail(std::current_exception());
      throw;
    }
  });
}

}  // namespace

void require_agreement(const ProcessGroup& group, const Json& facts, const std::string& cure) {
  const std::vector<std::string> all = group.all_gather(to_json_text(facts));
  const auto other =
      std::ranges::find_if(all, [&](const std::string& text) { return text != all[0]; });
  if (other == all.end()) return;
  const Json first = Json::parse(all[0]);
  const Json differing = Json::parse(*other);
  std::vector<std::string> differences;
  for (const auto& [key, value] : first.items()) {
    if (differing.contains(key) && differing[key] != value)
      differences.push_back(
          fmt::format("{} ({} and {})", key, to_json_text(value), to_json_text(differing[key])));
  }
  refuse("ranks 0 and {} differ in {}. {}", other - all.begin(), short_list(differences), cure);
}

void on_each_device(const DeviceChoice& choice, const Settings& settings, Processes* processes,
                    const std::function<void(Runtime&)>& work, const FatalHandler& on_fatal) {
  const auto connected = [&](Runtime& runtime) {
    runtime.communicator = connect(runtime, settings);
    runtime.captures_collectives = DeviceConfig(settings).collectives_in_graphs.value_or(
        runtime.group.local_group().size() == 1);
    note("device: {}", describe(runtime));
    work(runtime);
  };
  run_on_devices(choice, settings, processes, connected, on_fatal);
}

void on_separate_devices(const DeviceChoice& choice, const Settings& settings,
                         const std::function<void(Runtime&)>& work) {
  const auto announced = [&](Runtime& runtime) {
    const int ranks = runtime.group.size();
    note("device: {}{}", describe(runtime), ranks > 1 ? fmt::format("; {} ranks", ranks) : "");
    work(runtime);
  };
  among_processes(&settings, [&](Processes* processes) {
    run_on_devices(choice, settings, processes, announced, {});
  });
}

}  // namespace ingot
