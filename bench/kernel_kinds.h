// The kinds of layer that the kernel benchmark knows. Each gives its passes at any shape.
#pragma once

#include <functional>

#include "bench/kernel_case.h"
#include "kernels/conv/convolution.h"

namespace ingot::bench {

struct Layer {
  int samples;
  Index3 size;
  int channels;
  int outputs = 0;           // of a convolution
  ConvGeometry window = {};  // of a convolution; attention takes its kernel as its window
  int regions = 50;
};

struct Pass {
  std::string name;
  // Throws std::logic_error if the kind cannot take the shape.
  std::function<void(Case&)> build;
  // One value of the first output, from the case's inputs. Only convolutions have it, since the
  // others share their arithmetic with the CPU.
  std::function<double(const Case&, int64_t index)> formula = {};
};

struct Kind {
  std::string_view name;
  std::vector<Pass> (*passes)(const Layer&);
};

std::span<const Kind> kinds();

}  // namespace ingot::bench
