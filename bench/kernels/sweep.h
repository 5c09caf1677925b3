// The flags that give shapes, and the layers that they multiply out to.
#pragma once

#include <CLI/CLI.hpp>

#include "bench/kernels/workloads.h"

namespace ingot::bench {

class Sweep {
 public:
  // The flags for single layers are refused beside `recipe`.
  void add_flags(CLI::App& app, CLI::Option* recipe);

  bool is_empty() const { return shapes_.empty() && products_.empty(); }
  Workloads workloads() const;
  // Returns the one --shape that a recipe may have, or else an empty shape.
  Shape recipe_input() const;

 private:
  // Each word is a list of figures with commas.
  std::vector<std::string> shapes_, products_, kernels_{"3"}, strides_{"1"}, dilations_{"1"};
  std::vector<int> channels_, outputs_, heads_{Layer{}.heads}, groups_{Layer{}.groups};
};

}  // namespace ingot::bench
