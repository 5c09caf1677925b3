#include "api/device_context.h"

#include <cstring>

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "models/config.h"

namespace ingot::api {

DeviceContext::DeviceContext(const ingot_options& options)
    : cache_(options.cache ? fs::path(options.cache) : usual_cache_folder()) {
  const std::string name = lowercase(options.device ? options.device : "");
  if (name == "cpu") return;
  const int64_t index = name.empty() ? 0 : parse_integer(name).value_or(-1);
  if (index < 0)
    fail(INGOT_INVALID_ARGUMENT, "\"{}\" is not a device. Give a GPU's number, or cpu", name);

  const Gpus gpus = options.cuda_plugin ? Gpus(options.cuda_plugin) : Gpus();
  if (index < gpus.count()) {
    gpus_ = gpus;
    index_ = int(index);
  } else if (name.empty()) {
    note("no GPU: {}", gpus.why_none());
  } else if (gpus.count() == 0) {
    fail(INGOT_NO_DEVICE, "there is no GPU: {}. Use the device cpu", gpus.why_none());
  } else {
    fail(INGOT_NO_DEVICE, "there is no GPU {}. Choose from 0 to {}", index, gpus.count() - 1);
  }
}

Runtime DeviceContext::open(const Settings& settings) const {
  DeviceOptions options = DeviceConfig(settings).options;
  if (!cache_.empty()) options.plan_cache = cache_ / kPlansFolder;
  return runtime_on(gpus_ ? gpus_->open(index_, options) : cpu::open_device(options), settings);
}

void DeviceContext::check(const CallerMemory& buffer, size_t needed) const {
  const auto& [name, data, bytes, memory] = buffer;
  if (!data) fail(INGOT_INVALID_ARGUMENT, "{}.data is null", name);
  if (memory != INGOT_HOST && memory != INGOT_DEVICE)
    fail(INGOT_INVALID_ARGUMENT, "{}.memory is {}, and not INGOT_HOST or INGOT_DEVICE", name,
         memory);
  if (bytes < needed)
    fail(INGOT_BUFFER_TOO_SMALL, "{}.bytes is {}, and {} are needed", name, bytes, needed);
  if (!gpus_) {
    if (memory == INGOT_HOST) return;
    fail(INGOT_INVALID_ARGUMENT, "{}.memory is INGOT_DEVICE, and the model is on the CPU", name);
  }
  const auto place_of = [&](size_t offset) {
    return gpus_->plugin().place_of(static_cast<const std::byte*>(buffer.data) + offset);
  };
  const int wanted = memory == INGOT_HOST ? CudaPlugin::kHost : index_;
  for (const int place : {place_of(0), place_of(needed - 1)}) {
    if (place == wanted || place == CudaPlugin::kManaged) continue;
    fail(INGOT_INVALID_ARGUMENT, "{}.data does not lie in the memory of {}", name,
         memory == INGOT_HOST ? "the host" : fmt::format("GPU {}", index_));
  }
}

void DeviceContext::wait_for_stream(const Caller& caller) const {
  if (!caller.stream()) return;
  if (!gpus_) fail(INGOT_INVALID_ARGUMENT, "call.stream is given, and the model is on the CPU");
  gpus_->plugin().wait_on(caller.stream());
}

const std::byte* DeviceContext::read(const CallerMemory& buffer, size_t bytes,
                                     std::vector<std::byte>& staging, const Caller& caller) const {
  if (buffer.memory == INGOT_HOST) return static_cast<const std::byte*>(buffer.data);
  staging.resize(bytes);
  gpus_->plugin().copy_on(caller.stream(), staging.data(), buffer.data, bytes);
  return staging.data();
}

void DeviceContext::write(void* to, int32_t memory, std::span<const std::byte> bytes,
                          const Caller& caller) const {
  if (memory == INGOT_HOST) {
    std::memcpy(to, bytes.data(), bytes.size());
  } else {
    gpus_->plugin().copy_on(caller.stream(), to, bytes.data(), bytes.size());
  }
}

}  // namespace ingot::api
