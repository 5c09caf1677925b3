// A kernel's arguments with their type erased. Ops lower to these, so neither the engine nor a
// device needs to include every kernel.
#pragma once

#include <memory>

#include "kernels/core/portable.h"

namespace ingot::kernels {

class KernelCall {
 public:
  // K is a struct with a unique `name`. It may also have a `cost()` for profiles.
  template <class K>
    requires requires { std::string_view(K::name); }
  KernelCall(K args) : name_(K::name) {
    if constexpr (requires { args.cost(); }) cost_ = args.cost();
    args_ = std::make_shared<const K>(std::move(args));
  }

  std::string_view name() const { return name_; }
  const Cost& cost() const { return cost_; }
  // Returns null for another kernel. It compares names and not typeid, because the CUDA plug-in is
  // a separate library with its own type information.
  template <class K>
  const K* get_if() const {
    return name_ == K::name ? static_cast<const K*>(args_.get()) : nullptr;
  }

 private:
  std::string_view name_;
  std::shared_ptr<const void> args_;
  Cost cost_;
};

// A device-to-device copy, or a memset to zero if `from` is null. Each back end implements it
// directly.
struct CopyBytes {
  static constexpr std::string_view name = "copy_bytes";
  void* to;
  const void* from;
  size_t bytes;
};

}  // namespace ingot::kernels
