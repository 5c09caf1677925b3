// The device that a model sits on, and the caller's memory there.
#pragma once

#include <span>

#include "api/boundary.h"
#include "engine/runtime.h"
#include "io/config/settings.h"
#include "kernels/core/plugin.h"

namespace ingot::api {

// A buffer of the caller's.
struct CallerMemory {
  const char* name;
  const void* data;
  size_t bytes;
  int32_t memory;
};

class DeviceContext {
 public:
  // While it lives, this thread uses the seat's GPU. It then has its own back.
  class DeviceGuard {
   public:
    explicit DeviceGuard(const DeviceContext& context);
    DeviceGuard(const DeviceGuard&) = delete;
    DeviceGuard& operator=(const DeviceGuard&) = delete;
    ~DeviceGuard();

   private:
    std::function<void()> switch_back_;
  };

  explicit DeviceContext(const ingot_options& options);

  // These need the seat to be taken.
  Runtime open(const Settings& settings) const;
  // Refuses a buffer that is null, has under `needed` bytes, or is not where it says.
  void check(const CallerMemory& buffer, size_t needed) const;
  // Waits for the caller's earlier work, which may still fill or read a buffer on the host too.
  void follow(const Caller& caller) const;
  // The buffer itself, or else a copy in `spare`.
  const std::byte* read(const CallerMemory& buffer, size_t bytes, std::vector<std::byte>& spare,
                        const Caller& caller) const;
  void write(void* to, int32_t memory, std::span<const std::byte> bytes,
             const Caller& caller) const;

 private:
  std::optional<Gpus> gpus_;  // nothing for the CPU
  int index_ = 0;
  fs::path cache_;
};

}  // namespace ingot::api
