// A model loaded on its device, shared by its C handle and its sessions.
#pragma once

#include <mutex>

#include "api/device_context.h"
#include "models/inference_session.h"

namespace ingot::api {

class OpenModel {
 public:
  // Locks the model and makes its GPU current for the duration of one call.
  class CallLock {
   public:
    CallLock(std::shared_ptr<OpenModel> model, const Caller& caller);
    CallLock(const CallLock&) = delete;
    CallLock& operator=(const CallLock&) = delete;
    ~CallLock() { model_->in_call_ = false; }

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
  // Returns the session as `Interface`, or fails if the model has another task. Without a CallLock,
  // only its constant properties may be read.
  template <class Interface>
  Interface& as(const char* task) const {
    auto* session = dynamic_cast<Interface*>(session_.get());
    if (!session) fail(INGOT_INVALID_ARGUMENT, "a {} model does not {}", family_, task);
    return *session;
  }
  // Runs `free`, which releases device memory, with the model locked and its GPU current.
  void release(const std::function<void()>& free) noexcept;

 private:
  DeviceContext context_;
  std::recursive_mutex mutex_;  // so that a call from a callback fails instead of deadlocking
  bool in_call_ = false;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<InferenceSession> session_;
  std::string family_, device_, description_;
};

}  // namespace ingot::api
