#include "models/budget.h"

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot {
namespace {

std::optional<size_t> stated_bytes(const Settings& settings, const std::string& key) {
  if (settings.is_auto(key)) return std::nullopt;
  return size_t(settings.number(key, 0, 1e6) * (1 << 30));
}

}  // namespace

HostBudget::HostBudget(const Settings& settings)
    : stated_(stated_bytes(settings, "run.memory_gb")) {}

void HostBudget::check(const std::string& job, size_t bytes) const {
  if (!stated_ || bytes <= *stated_) return;
  refuse(InputError::Cause::memory,
         "{} needs {} of host memory, and run.memory_gb allows {}. Raise it", job,
         format_bytes(double(bytes)), format_bytes(double(*stated_)));
}

int HostBudget::workers(const std::string& job, size_t bytes, int most) const {
  check(job, bytes);
  const size_t budget = stated_.value_or(cpu::available_memory()) / 2;  // the rest is for data
  return int(std::clamp<size_t>(budget / std::max<size_t>(bytes, 1), 1, most));
}

size_t HostBudget::grant(const std::string& job, size_t least, size_t wanted) const {
  check(job, least);
  return stated_.value_or(std::max(least, wanted));
}

DataBudget::DataBudget(const Settings& settings)
    : host_(settings), stated_(stated_bytes(settings, "run.data_gb")) {}

size_t DataBudget::bytes(const Runtime& runtime) const {
  if (stated_) return *stated_;
  const size_t free = runtime.device->free_bytes();
  if (!runtime.device->gpu_identity().empty()) return free / 2;
  return std::min(free, host_.stated().value_or(free)) / 2 / runtime.group.local_group().size();
}

}  // namespace ingot
