// The settings that every command reads, whatever the family: the device and the memory budgets.
#pragma once

#include "engine/runtime.h"
#include "io/config/schema.h"
#include "io/config/settings.h"

namespace ingot {

inline std::string precision_name(DType dtype) { return dtype == DType::bf16 ? "bf16" : "float32"; }

struct DeviceConfig {
  enum class Precision : uint8_t { automatic, float32, bf16 };
  enum class Transport : uint8_t { automatic, nccl, host };

  Precision precision;
  DeviceOptions options;
  Transport transport;
  std::optional<bool> collectives_in_graphs;
  double stall_seconds;

  explicit DeviceConfig(const Settings& settings);
};

// Returns a runtime on this device in the precision of run.precision. Refuses bf16 on a device that
// lacks it.
Runtime runtime_on(std::unique_ptr<Device> device, const Settings& settings);

// Returns the device's description and the runtime's precision, for messages.
std::string describe_device(const Runtime& runtime);

constexpr const char* kPlansFolder = "plans";  // the cache's folder for convolution plans
// Returns $XDG_CACHE_HOME/ingot or ~/.cache/ingot, or an empty path if neither variable is set.
fs::path usual_cache_folder();

// The host memory (run.memory_gb) for preprocessing cases and for predicting one. Every method
// refuses a job that alone exceeds a budget that the user has set.
class HostBudget {
 public:
  explicit HostBudget(const Settings& settings);

  void check(const std::string& job, size_t bytes) const;
  // Returns how many jobs that need `bytes` each may run at once.
  int workers(const std::string& job, size_t bytes, int max_workers) const;
  // Returns the bytes that a job may use, given that it needs `min_bytes` and could use `wanted`.
  size_t grant(const std::string& job, size_t min_bytes, size_t wanted) const;

  std::optional<size_t> stated() const { return stated_; }

 private:
  std::optional<size_t> stated_;
};

// The device memory (run.data_gb) for training samples that stay resident. The samples that do not
// fit are read again for each step.
class DataBudget {
 public:
  explicit DataBudget(const Settings& settings);

  // Returns the budget, by default half of the free memory, which ranks on the CPU divide among
  // them. This is a collective: every rank gets the smallest result, so that all keep the same
  // samples.
  size_t bytes(const Runtime& runtime) const;

 private:
  HostBudget host_;
  std::optional<size_t> stated_;
};

// The base of every family's config. The constructor is implicit so that a function that takes a
// family's config can be stored in a member of Family that passes Settings.
struct BaseConfig {
  BaseConfig(const Settings& settings);

  Schema schema;
  DeviceConfig device{schema};
  HostBudget host_budget{schema};
};

// Validates the settings as a config of this type, and returns the roles that it declares.
template <class Config>
Schema schema_of(const Settings& settings) {
  return Config(settings).schema;
}

}  // namespace ingot
