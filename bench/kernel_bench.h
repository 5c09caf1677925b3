// What the kernel benchmark times: kinds of layer (kernel_kinds.cpp) at shapes (kernel_rows.cpp).
#pragma once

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
  // Computes one value of the first output from the case's inputs. Only convolutions need this,
  // because every other kernel shares its source code with the CPU.
  std::function<double(const Case&, int64_t index)> formula = {};
};

struct Kind {
  std::string_view name;
  std::vector<Pass> (*passes)(const Layer&);
};

std::span<const Kind> kinds();

// One benchmark: a pass of a layer at a shape.
struct Row {
  std::string name;
  Layer layer;
  Pass pass;
};

// Returns every family's layers, with each side of their real sizes divided by `shrink`.
std::vector<Row> family_rows(int shrink);

// Returns every kind of layer at one shape.
std::vector<Row> rows_at(const Layer& layer);

}  // namespace ingot::bench
