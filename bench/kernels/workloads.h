// What the kernel benchmark times: the passes of layers, at given shapes or at a network's own.
#pragma once

#include "bench/kernels/case.h"
#include "bench/kernels/problem.h"
#include "io/config/settings.h"
#include "models/family.h"

namespace ingot::bench {

struct Layer {
  int samples;
  Index3 size;
  int channels;
  int outputs = 0;           // of a convolution or a matrix product
  ConvGeometry window = {};  // of a convolution; attention takes its kernel as its window
  int regions = 50;
  int heads = 4;
  int groups = 32;
};

// One pass of one layer.
struct Workload {
  static Workload of(const Problem& problem);

  // Both say all that decides the work, but for the type and the device.
  std::string name;
  Json description;
  // A layer that ingot/kernel.h does not cover has `build` instead of a problem. That throws
  // std::logic_error if the layer cannot take the shape.
  std::optional<Problem> problem = {};
  std::function<Case(Runtime&)> build = {};
  std::string left_out = {};  // if it has neither, why the layer cannot take the shape
  int uses = 0;               // in one step of a recipe
};

using Workloads = std::vector<Workload>;

// The kinds of layer that ingot/kernel.h covers.
Workloads convolution(const Layer& layer);
Workloads matmul(const Layer& layer);
Workloads norm(const Layer& layer, int kind, int activation, float slope = 0);
Workloads window_attention(const Layer& layer);
// Returns one pass of `norm`.
Problem norm_problem(const Layer& layer, int kind, int activation, float slope, bool backward);
// Takes the name of any other kind.
Workloads other_layer(std::string_view kind, const Layer& layer);
std::vector<std::string_view> other_kinds();

// Returns every kind of layer at one shape.
Workloads every_layer(const Layer& layer);
// Returns some layers of each family, with each side of their real sizes divided by `shrink`.
Workloads family_layers(int shrink);

struct RecipeStep {
  Workloads layers;  // each distinct one that ingot/kernel.h covers
  double seconds;    // of the whole step, as `ingot bench` times it
};
RecipeStep recipe_step(const Settings& settings, const BenchmarkShape& shape, Runtime& runtime);

// Formats a shape as N x C x D x H x W.
std::string shape_name(int samples, int channels, const Index3& size);

}  // namespace ingot::bench
