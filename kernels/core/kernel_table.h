// Maps a kernel's name to the function that prepares it on one back end. A back end is identified
// by its Skeletons type, which carries its thread pool or its stream.
#pragma once

#include <map>

#include "kernels/core/device.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// Calls `run` once without a workspace, which launches nothing and measures the scratch memory.
template <class Skeletons, class K>
Launch make_launch(void (*run)(Skeletons&, const K&), const Skeletons& on, const K& k,
                   const char* plan = "") {
  Skeletons measure = on;
  run(measure, k);
  const auto enqueue = [run, on, k](std::byte* workspace) {
    Skeletons with_workspace = on;
    static_cast<Scratch&>(with_workspace) = Scratch(workspace);
    run(with_workspace, k);
  };
  return {enqueue, measure.peak(), plan};
}

template <class T, class Skeletons, class K>
void run_as(Skeletons& on, const K& k) {
  run<T>(on, k);
}

// Prepares a kernel's portable `run`, for the storage type that its `dtype` names.
template <class Skeletons, class K>
Launch prepare_portable(const Skeletons& on, const K& k) {
  if constexpr (requires { k.dtype; }) {
    if (k.dtype == DType::bf16) {
      if constexpr (Skeletons::kHasBf16) return make_launch(run_as<Bf16, Skeletons, K>, on, k);
      throw std::invalid_argument("this device computes only in float32");
    }
  }
  return make_launch(run_as<float, Skeletons, K>, on, k);
}

template <class Skeletons>
class KernelTable {
 public:
  template <class... K>
  void add() {
    (insert(K::name, prepare_as<K>), ...);
  }

  Launch prepare(const Skeletons& on, const KernelCall& call) const {
    const auto found = entries_.find(call.name());
    if (found == entries_.end()) {
      throw std::logic_error("the kernel " + std::string(call.name()) +
                             " is not registered: add it to its folder's register.cpp");
    }
    return found->second(on, call);
  }

  const auto& entries() const { return entries_; }

 private:
  using Prepare = Launch (*)(const Skeletons&, const KernelCall&);

  // A back end replaces the portable kernel by overloading prepare_specialised in its namespace.
  template <class K>
  static Launch prepare_as(const Skeletons& on, const KernelCall& call) {
    const K& k = *call.get_if<K>();
    if constexpr (requires { prepare_specialised(on, k); }) {
      return prepare_specialised(on, k);
    } else {
      return prepare_portable(on, k);
    }
  }

  void insert(std::string_view name, Prepare prepare) {
    if (!entries_.emplace(name, prepare).second)
      throw std::logic_error("two kernels are named " + std::string(name));
  }

  std::map<std::string_view, Prepare> entries_;
};

// The table that the back end's devices use. Add to it only while no device is preparing a kernel.
template <class Skeletons>
KernelTable<Skeletons>& kernel_table();

}  // namespace ingot::kernels
