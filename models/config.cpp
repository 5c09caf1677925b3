#include "models/config.h"

#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot {
namespace {

std::optional<size_t> stated_bytes(const Settings& settings, const std::string& key) {
  if (settings[key].is_auto()) return std::nullopt;
  return size_t(settings[key].number(0, 1e6) * (1 << 30));
}

}  // namespace

DeviceConfig::DeviceConfig(const Settings& settings)
    : precision(Precision(settings["run.precision"].choice({"auto", "float32", "bf16"}))),
      options{.threads = settings["run.threads"].optional_integer(1, 1024).value_or(0),
              .deterministic = settings["run.deterministic"].flag(),
              .workspace_limit = size_t(settings["run.workspace_mb"].integer(1, 1 << 20)) << 20,
              .side_limit = size_t(settings["run.side_mb"].integer(0, 1 << 20)) << 20,
              .convolutions = DeviceOptions::Convolutions(
                  settings["run.convolutions"].choice({"fastest", "own", "library", "thin"})),
              .instruction_set = DeviceOptions::InstructionSet(
                  settings["run.instruction_set"].choice({"auto", "avx2", "avx512"})),
              .warn = warn},
      transport(Transport(settings["run.transport"].choice({"auto", "nccl", "host"}))),
      collectives_in_graphs(settings["run.collectives_in_graphs"].optional_flag()),
      stall_seconds(settings["run.stall_seconds"].number(1, 1e6)) {}

Runtime runtime_on(std::unique_ptr<Device> device, const Settings& settings) {
  using Precision = DeviceConfig::Precision;
  const Precision wanted = DeviceConfig(settings).precision;
  const bool has_bf16 = device->supports_bf16();
  if (wanted == Precision::bf16 && !has_bf16)
    settings["run.precision"].reject(fmt::format("auto or float32 on {}", device->description()));
  return {std::move(device), wanted != Precision::float32 && has_bf16 ? DType::bf16 : DType::f32};
}

std::string describe_device(const Runtime& runtime) {
  return fmt::format("{}, in {}", runtime.device->description(), precision_name(runtime.dtype));
}

fs::path usual_cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value ? value : "");
  };
  // The XDG specification says to ignore a relative or empty value.
  if (const fs::path cache = variable("XDG_CACHE_HOME"); cache.is_absolute())
    return cache / "ingot";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache/ingot";
  return {};
}

HostBudget::HostBudget(const Settings& settings)
    : stated_(stated_bytes(settings, "run.memory_gb")) {}

void HostBudget::check(const std::string& job, size_t bytes) const {
  if (!stated_ || bytes <= *stated_) return;
  refuse(InputError::Cause::memory,
         "{} needs {} of host memory, and run.memory_gb allows {}. Raise it", job,
         format_bytes(double(bytes)), format_bytes(double(*stated_)));
}

int HostBudget::workers(const std::string& job, size_t bytes, int max_workers) const {
  check(job, bytes);
  const size_t budget = stated_.value_or(cpu::available_memory()) / 2;  // the rest is for data
  return int(std::clamp<size_t>(budget / std::max<size_t>(bytes, 1), 1, max_workers));
}

size_t HostBudget::grant(const std::string& job, size_t min_bytes, size_t wanted) const {
  check(job, min_bytes);
  return stated_.value_or(std::max(min_bytes, wanted));
}

DataBudget::DataBudget(const Settings& settings)
    : host_(settings), stated_(stated_bytes(settings, "run.data_gb")) {}

size_t DataBudget::bytes(const Runtime& runtime) const {
  size_t free = runtime.device->free_bytes();
  if (runtime.device->gpu_identity().empty())
    free = std::min(free, host_.stated().value_or(free)) / runtime.group.local_group().size();
  size_t smallest = SIZE_MAX;
  for (const std::string& own :
       runtime.group.all_gather(std::to_string(stated_.value_or(free / 2))))
    smallest = std::min<size_t>(smallest, std::stoull(own));
  return smallest;
}

BaseConfig::BaseConfig(const Settings& settings) : schema(settings) {
  schema.declare_section("run",
                         Schema::kFreeOnResume | Schema::kFreeAtInference | Schema::kTransient);
  schema.declare_section("prediction", Schema::kFreeOnResume | Schema::kFreeAtInference);
  schema.declare_section("data", Schema::kFreeAtInference);
  schema.declare_section("metric", Schema::kFreeAtInference);
  schema.declare("run.threads", Schema::kPerHost);
  schema.declare("run.instruction_set", Schema::kPerHost);
}

}  // namespace ingot
