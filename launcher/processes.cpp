#include "launcher/processes.h"

#include <dlfcn.h>

#include <future>
#include <thread>

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "models/config.h"

namespace ingot {
namespace {

constexpr const char* kProcessCount = "OMPI_COMM_WORLD_SIZE";

std::unique_ptr<Processes> join_processes(const char* count) {
  // RTLD_GLOBAL is needed because Open MPI's own plug-ins look up its symbols globally.
  void* library = dlopen("libingot_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* join = library ? dlsym(library, "ingot_join_processes") : nullptr;
  if (!join) {
    refuse(
        "mpirun started {} processes, but the MPI plug-in did not load: {}. Build Ingot with Open "
        "MPI installed",
        count, dlerror());
  }
  return std::unique_ptr<Processes>(reinterpret_cast<Processes* (*)()>(join)());
}

}  // namespace

void with_timeout(double seconds, const std::string& stage, const std::function<void()>& action) {
  seconds = std::max(seconds, 15.0);  // MPI's start-up alone may take several seconds
  std::promise<void> ended;
  const std::jthread timer([&, done = ended.get_future()] {
    if (done.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready) return;
    exit_now(std::make_exception_ptr(
                 std::runtime_error(fmt::format("a process has not taken part in {} for {} s. If "
                                                "it is only slow, raise run.stall_seconds",
                                                stage, seconds))),
             nullptr);
  });
  const std::promise<void> ends_the_timer = std::move(ended);
  action();
}

bool is_one_of_several_processes() {
  const char* count = std::getenv(kProcessCount);
  return count && parse_integer(count).value_or(1) > 1;
}

void among_processes(const Settings* settings, const std::function<void(Processes*)>& work,
                     const FatalHandler& on_fatal) {
  if (!is_one_of_several_processes()) return work(nullptr);
  // A bad setting is reported once the processes have joined, so that only one of them does it.
  double seconds = 0;
  std::vector<std::string> reported_later;
  if (settings)
    collect_errors(reported_later, [&] { seconds = DeviceConfig(*settings).stall_seconds; });
  std::unique_ptr<Processes> processes;
  with_timeout(seconds, "MPI's start-up",
               [&] { processes = join_processes(std::getenv(kProcessCount)); });
  if (processes->in_run().index > 0) silence_process();
  try {
    work(processes.get());
  } catch (...) {
    exit_now(std::current_exception(), processes.get(), on_fatal);
  }
  with_timeout(seconds, "MPI's shutdown", [&] { processes->leave(); });
}

}  // namespace ingot
