// A model on its device, which its handle and its sessions share.
#pragma once

#include <mutex>

#include "api/device_context.h"
#include "models/inference_session.h"

namespace ingot::api {

class OpenModel {
 public:
  // One call's hold on the model and its device.
  class Turn {
   public:
    Turn(std::shared_ptr<OpenModel> model, const Caller& caller);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { model_->in_call_ = false; }

    const DeviceContext& context() const { return model_->context_; }
    template <class Interface>
    Interface& as(const char* task) const {
      return model_->as<Interface>(task);
    }

   private:
    std::shared_ptr<OpenModel> model_;
    std::scoped_lock<std::recursive_mutex> lock_;
    DeviceContext::DeviceGuard guard_;
  };

  OpenModel(const fs::path& path, const ingot_options& options);
  OpenModel(const OpenModel&) = delete;
  OpenModel& operator=(const OpenModel&) = delete;
  ~OpenModel();

  ingot_model_info info() const;
  // Refuses a model that has another task. Without a turn, only what never changes may be asked.
  template <class Interface>
  Interface& as(const char* task) const {
    auto* able = dynamic_cast<Interface*>(session_.get());
    if (!able) fail(INGOT_INVALID_ARGUMENT, "a {} model does not {}", family_, task);
    return *able;
  }
  // Runs `free`, which gives back some of the device's memory, between calls.
  void release(const std::function<void()>& free) noexcept;

 private:
  DeviceContext context_;
  std::recursive_mutex mutex_;  // so that a callback's call is refused, and does not hang
  bool in_call_ = false;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<InferenceSession> session_;
  std::string family_, device_, description_;
};

}  // namespace ingot::api
