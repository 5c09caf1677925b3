// The settings that every command reads, whatever the family: the device and the memory budgets.
#pragma once

#include "engine/runtime.h"
#include "io/config/schema.h"
#include "io/config/settings.h"

namespace ingot {

// From the run settings to a device that is ready for a model.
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

// In the precision that the settings ask for.
Runtime runtime_on(std::unique_ptr<Device> device, const Settings& settings);

// With its precision.
std::string describe_device(const Runtime& runtime);

constexpr const char* kPlansFolder = "plans";  // in the cache
// `ingot` in the user's cache folder. Empty if the environment names none.
fs::path usual_cache_folder();

// Of the host, for preparing cases and for predicting one.
class HostBudget {
 public:
  explicit HostBudget(const Settings& settings);

  // Refuses a job that alone is over a budget that the user set. So do the next two.
  void check(const std::string& job, size_t bytes) const;
  // How many of a job that needs `bytes` may run at once.
  int workers(const std::string& job, size_t bytes, int most) const;
  // What a job may take, if it needs `least` and could use `wanted`.
  size_t grant(const std::string& job, size_t least, size_t wanted) const;

  std::optional<size_t> stated() const { return stated_; }

 private:
  std::optional<size_t> stated_;
};

// For preprocessed cases that stay on the device. The rest are read from the cache for each step.
class DataBudget {
 public:
  explicit DataBudget(const Settings& settings);

  // By default it is half of what is free now, which ranks on the CPU share. Every rank must call
  // it, and gets the smallest result, so that all keep the same samples.
  size_t bytes(const Runtime& runtime) const;

 private:
  HostBudget host_;
  std::optional<size_t> stated_;
};

// Every family's config extends this. Its constructor is not explicit, so that a function that
// takes a family's own config fits a slot of Family that passes Settings.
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
