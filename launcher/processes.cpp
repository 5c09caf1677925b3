#include "launcher/processes.h"

#include <dlfcn.h>

#include <future>
#include <thread>

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "launcher/failure.h"

namespace ingot {
namespace {

std::unique_ptr<Processes> join_processes() {
  const char* count = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (!count || parse_integer(count).value_or(1) < 2) return nullptr;
  // Global, since Open MPI's own plug-ins look for its symbols there.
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

// MPI's shutdown waits for every process, and cannot be interrupted.
void leave_in_time(Processes& processes) {
  std::promise<void> left;
  const std::jthread timer([done = left.get_future()] {
    if (done.wait_for(std::chrono::seconds(30)) == std::future_status::timeout)
      exit_now(std::make_exception_ptr(
                   std::runtime_error("a process did not take part in MPI's shutdown")),
               nullptr);
  });
  processes.leave();
  left.set_value();
}

}  // namespace

void among_processes(const std::function<void(Processes*)>& work) {
  const std::unique_ptr<Processes> processes = join_processes();
  if (!processes) return work(nullptr);
  if (processes->in_run().index > 0) silence_process();
  try {
    work(processes.get());
  } catch (...) {
    exit_now(std::current_exception(), processes.get());
  }
  leave_in_time(*processes);
}

}  // namespace ingot
