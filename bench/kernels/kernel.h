// A kernel under test, prepared for one problem on one device.
#pragma once

#include <filesystem>

#include "bench/kernels/reference.h"
#include "engine/runtime.h"

namespace ingot::bench {

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Runs on these inputs, and returns the outputs. Throws WrongKernel if it misuses its memory.
  // Ingot's norms keep their statistics in a form of their own, and so return only y.
  virtual std::vector<HostTensor> compute(std::span<const HostTensor> inputs) = 0;
  // Enqueues what must come before each timed run, and then that run.
  virtual void prepare_run() {}
  virtual void run() = 0;
  virtual std::string plan() const { return {}; }
};

// Throws std::logic_error, with the reason, if Ingot has no kernel for the problem.
void require_own_kernel(const Problem& problem);
// Returns the plan that the device chooses for a convolution without timing any.
std::string untuned_plan(const Problem& problem, Runtime& runtime);
std::unique_ptr<Kernel> make_own_kernel(const Problem& problem, Runtime& runtime);

// Returns the kernels that a shared library lists. It is never unloaded.
std::vector<ingot_kernel> load_kernels(const std::filesystem::path& library);
std::unique_ptr<Kernel> make_user_kernel(const ingot_kernel& kernel, const Problem& problem,
                                         Device& device);

}  // namespace ingot::bench
