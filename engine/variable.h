// Device memory that outlives a run of a program: inputs, results, tables and parameters.
#pragma once

#include <optional>

#include "engine/tensor_type.h"
#include "kernels/core/device.h"

namespace ingot {

// A shared handle. A graph may use a variable with no memory yet, which its Program allocates.
class Variable {
 public:
  Variable() = default;
  explicit Variable(TensorType type, std::string name = {});
  Variable(Device& device, TensorType type);
  static Variable constant(HostTensor contents, Layout layout = Layout::dense);
  static Variable constant(HostTensor contents, TensorType type);

  const TensorType& type() const { return state_->type; }
  const std::string& name() const { return state_->name; }
  bool placed() const { return state_->memory != nullptr; }
  std::byte* address() const;

  // Allocates the variable's own memory, and fills it with zeros or with its constant.
  void allocate(Device& device) const;
  // Makes the variable a view of `whole` that starts at `first_element`.
  void place_in(const Variable& whole, int64_t first_element) const;

  // Host tensors have no padding and hold bf16 as float; these two convert.
  void upload(const HostTensor& tensor) const;
  HostTensor download() const;
  // These two copy raw bytes to or from part of a dense variable.
  void upload_at(int64_t first_element, std::span<const std::byte> bytes) const;
  void download_at(int64_t first_element, std::span<std::byte> bytes) const;

  explicit operator bool() const { return state_ != nullptr; }
  auto operator<=>(const Variable&) const = default;

 private:
  struct State {
    TensorType type;
    std::string name;
    std::optional<HostTensor> initial = {};
    Device* device = nullptr;
    std::shared_ptr<std::byte> memory = {};
  };

  std::shared_ptr<State> state_;
};

}  // namespace ingot
