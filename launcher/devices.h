#pragma once

#include "engine/runtime.h"
#include "io/settings.h"
#include "launcher/arguments.h"

namespace ingot {

// --cache, or else `ingot` in the user's cache folder.
fs::path cache_folder(const Arguments& arguments);

inline std::string precision_name(DType dtype) { return dtype == DType::bf16 ? "bf16" : "float32"; }

struct DeviceSettings {
  enum class Precision : uint8_t { automatic, float32, bf16 };

  Precision precision;
  DeviceOptions options;

  explicit DeviceSettings(const Settings& settings);
};

// Opens the device that --devices names, and says which it is.
Runtime open_runtime(const Arguments& arguments, const Settings& settings);

}  // namespace ingot
