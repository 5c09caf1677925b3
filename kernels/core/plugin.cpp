#include "kernels/core/plugin.h"

#include <dlfcn.h>

namespace ingot {

Gpus::Gpus(const std::filesystem::path& plugin) {
  if (void* library = dlopen(plugin.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    plugin_ = static_cast<const CudaPlugin*>(dlsym(library, "ingot_cuda_plugin"));
  }
  if (plugin_) {
    count_ = plugin_->device_count(why_none_);
  } else {
    why_none_ = std::string("the CUDA back end did not load: ") + dlerror();
  }
}

std::unique_ptr<Device> Gpus::open(int index, const DeviceOptions& options) const {
  if (index < 0 || index >= count_)
    throw std::out_of_range("there is no GPU " + std::to_string(index));
  return plugin_->open(index, options);
}

}  // namespace ingot
