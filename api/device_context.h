// The device that a model runs on, and access to the caller's buffers there.
#pragma once

#include <span>

#include "api/boundary.h"
#include "engine/runtime.h"
#include "io/config/settings.h"
#include "kernels/core/plugin.h"

namespace ingot::api {

// A buffer that the caller owns. `name` is for error messages.
struct CallerMemory {
  const char* name;
  const void* data;
  size_t bytes;
  int32_t memory;
};

class DeviceContext {
 public:
  // Makes the context's GPU current on this thread, and restores the previous one when destroyed.
  class DeviceGuard {
   public:
    explicit DeviceGuard(const DeviceContext& context) {
      if (context.gpus_) switch_back_ = context.gpus_->plugin().switch_to(context.index_);
    }
    DeviceGuard(const DeviceGuard&) = delete;
    DeviceGuard& operator=(const DeviceGuard&) = delete;
    ~DeviceGuard() {
      if (switch_back_) switch_back_();
    }

   private:
    std::function<void()> switch_back_;
  };

  explicit DeviceContext(const ingot_options& options);

  // The functions below must be called under a DeviceGuard.
  Runtime open(const Settings& settings) const;
  // Rejects a buffer that is null, smaller than `needed`, or not in the memory that it claims.
  void check(const CallerMemory& buffer, size_t needed) const;
  // Waits for the caller's stream, whose pending work may still use a host buffer as well.
  void wait_for_stream(const Caller& caller) const;
  // Returns a host pointer to the data: the buffer itself, or a copy of device memory in `staging`.
  const std::byte* read(const CallerMemory& buffer, size_t bytes, std::vector<std::byte>& staging,
                        const Caller& caller) const;
  void write(void* to, int32_t memory, std::span<const std::byte> bytes,
             const Caller& caller) const;

 private:
  std::optional<Gpus> gpus_;  // empty for the CPU
  int index_ = 0;
  fs::path cache_;
};

}  // namespace ingot::api
