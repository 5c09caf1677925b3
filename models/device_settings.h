// From the run settings to a device that is ready for a model.
#pragma once

#include "engine/runtime.h"
#include "io/config/settings.h"

namespace ingot {

inline std::string precision_name(DType dtype) { return dtype == DType::bf16 ? "bf16" : "float32"; }

struct DeviceSettings {
  enum class Precision : uint8_t { automatic, float32, bf16 };
  enum class Transport : uint8_t { automatic, nccl, host };

  Precision precision;
  DeviceOptions options;
  Transport transport;
  std::optional<bool> collectives_in_graphs;
  double stall_seconds;

  explicit DeviceSettings(const Settings& settings);
};

// In the precision that the settings ask for.
Runtime runtime_on(std::unique_ptr<Device> device, const Settings& settings);

// With its precision.
std::string describe_device(const Runtime& runtime);

constexpr const char* kPlansFolder = "plans";  // in the cache
// `ingot` in the user's cache folder. Empty if the environment names none.
fs::path usual_cache_folder();

}  // namespace ingot
