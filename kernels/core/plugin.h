// The CUDA back end is a plug-in, so that one program serves machines with and without CUDA.
#pragma once

#include <filesystem>

#include "kernels/core/device.h"

namespace ingot {

// What the plug-in exports, under the name `ingot_cuda_plugin`. The plug-in and the program must
// come from the same build.
struct CudaPlugin {
  int (*device_count)(std::string& why_none);
  std::unique_ptr<Device> (*open)(int index, const DeviceOptions& options);

  // The rest serve applications that use CUDA themselves. A `stream` is the application's own, or
  // null for the default stream.
  // `switch_to` selects this thread's GPU, and returns a function that restores the previous one.
  std::function<void()> (*switch_to)(int index);
  int (*place_of)(const void* address);  // a GPU's index, kHost or kManaged
  static constexpr int kHost = -1, kManaged = -2;
  void (*wait_on)(void* stream);
  void (*copy_on)(void* stream, void* to, const void* from, size_t bytes);  // synchronous
};

class Gpus {
 public:
  // Loads the plug-in, and never unloads it. A bare file name is searched for as dlopen does.
  explicit Gpus(const std::filesystem::path& plugin = "libingot_cuda.so");

  int count() const { return count_; }
  const std::string& why_none() const { return why_none_; }
  std::unique_ptr<Device> open(int index, const DeviceOptions& options) const;
  // Requires count() > 0.
  const CudaPlugin& plugin() const { return *plugin_; }

 private:
  const CudaPlugin* plugin_ = nullptr;
  int count_ = 0;
  std::string why_none_;
};

}  // namespace ingot
