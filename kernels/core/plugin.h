// The CUDA back end is a plug-in, so that one program serves machines with and without CUDA.
#pragma once

#include <filesystem>

#include "kernels/core/device.h"

namespace ingot {

// What the plug-in exports, under the name `ingot_cuda_plugin`. It and the program must come from
// the same build.
struct CudaPlugin {
  int (*device_count)(std::string& why_none);
  std::unique_ptr<Device> (*open)(int index, const DeviceOptions& options);

  // For a program that uses CUDA itself. A stream is one of its own, or null for the default one.
  std::function<void()> (*switch_to)(int index);  // this thread's GPU; gives the way back
  int (*place_of)(const void* address);           // a GPU's number, or one of these two
  static constexpr int kHost = -1, kManaged = -2;
  void (*wait_on)(void* stream);
  void (*copy_on)(void* stream, void* to, const void* from, size_t bytes);  // and waits
};

class Gpus {
 public:
  // A bare file name is searched for as a shared library is. The library stays loaded.
  explicit Gpus(const std::filesystem::path& plugin = "libingot_cuda.so");

  int count() const { return count_; }
  const std::string& why_none() const { return why_none_; }
  std::unique_ptr<Device> open(int index, const DeviceOptions& options) const;
  // Only if there is a GPU.
  const CudaPlugin& plugin() const { return *plugin_; }

 private:
  const CudaPlugin* plugin_ = nullptr;
  int count_ = 0;
  std::string why_none_;
};

}  // namespace ingot
