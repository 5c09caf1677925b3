// Our own convolution kernels against a direct sum. The values are small integers, so every sum is
// exact in any order, and a single misplaced term shows. Only Winograd's algorithm rounds.
#pragma once

#include "engine/autograd.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/program.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {

struct ConvLayer {
  int samples;
  Index3 size;
  int inputs, outputs;
  Index3 kernel, dilation;
  bool fused;  // with a ReLU before it, and a bias and a ReLU after
  Index3 stride = {1, 1, 1};
  bool padded = true;

  ConvGeometry window() const {
    return padded ? ConvGeometry::centred(kernel, stride, dilation)
                  : ConvGeometry{kernel, stride, {}, dilation};
  }
  Shape input() const { return {samples, size[0], size[1], size[2], inputs}; }
  Shape output() const {
    const auto [d, h, w] = window().output_size(size);
    return {samples, d, h, w, outputs};
  }
  Shape filter() const { return {outputs, kernel[0], kernel[1], kernel[2], inputs}; }
  std::string text() const {
    return fmt::format("{} to {} channels, {} x {}, kernel {}, dilation {}, stride {}{}{}", inputs,
                       outputs, samples, fmt::join(size, "x"), fmt::join(kernel, "x"),
                       fmt::join(dilation, "x"), fmt::join(stride, "x"), padded ? "" : ", unpadded",
                       fused ? ", fused" : "");
  }
};

struct ConvOperands {
  HostTensor x, w, bias, dy;
};

// Calls visit(element of x, element of w, element of y) for each product in the convolution.
void for_products(const ConvLayer& layer, const auto& visit) {
  const ConvGeometry window = layer.window();
  const Index3 out_size = window.output_size(layer.size);
  const int64_t voxels = volume(out_size);
  const int64_t taps = volume(layer.kernel);
  for (int64_t row = 0; row < layer.samples * voxels; ++row) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      Index3 at = unflatten(row % voxels, out_size);
      for (int a = 0; a < 3; ++a)
        at[a] = at[a] * layer.stride[a] + unflatten(tap, layer.kernel)[a] * layer.dilation[a] -
                window.padding[a];
      if (!contains(layer.size, at)) continue;
      const int64_t source = row / voxels * volume(layer.size) + flatten(at, layer.size);
      for (int o = 0; o < layer.outputs; ++o) {
        for (int i = 0; i < layer.inputs; ++i)
          visit(source * layer.inputs + i, (o * taps + tap) * layer.inputs + i,
                row * layer.outputs + o);
      }
    }
  }
}

// y, and the gradients of x, w and the bias.
inline std::vector<std::vector<double>> direct_sums(const ConvLayer& layer,
                                                    const ConvOperands& given) {
  std::vector<double> x = as_doubles(given.x);
  std::vector<double> dy = as_doubles(given.dy);
  const std::vector<double> w = as_doubles(given.w);
  std::vector<double> y(dy.size());
  std::vector<double> dx(x.size());
  std::vector<double> dw(w.size());
  std::vector<double> bias_grad(layer.outputs);
  for (double& value : x) value = layer.fused ? std::max(value, 0.0) : value;
  for_products(layer, [&](int64_t i, int64_t k, int64_t o) { y[o] += x[i] * w[k]; });
  for (size_t o = 0; layer.fused && o < y.size(); ++o) {
    y[o] = std::max(y[o] + given.bias.values<float>()[o % layer.outputs], 0.0);
    dy[o] *= double(y[o] > 0);
    bias_grad[o % layer.outputs] += dy[o];
  }
  for_products(layer, [&](int64_t i, int64_t k, int64_t o) {
    if (!layer.fused || x[i] > 0) dx[i] += dy[o] * w[k];
    dw[k] += dy[o] * x[i];
  });
  if (layer.fused) return {y, dx, dw, bias_grad};
  return {y, dx, dw};
}

class Convolutions : public OnEveryTarget {
 protected:
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }
  int one_of(const std::vector<int>& values) { return values[random_() % values.size()]; }

  HostTensor signs(const Shape& shape) {
    HostTensor tensor(DType::f32, shape);
    for (float& value : tensor.values<float>()) value = float(between(-1, 1));
    return tensor;
  }

  struct Computed {
    std::vector<std::vector<double>> results;  // in the order of `direct_sums`
    std::vector<std::string> plans;
  };

  Computed compute(const ConvLayer& layer, const ConvOperands& given) {
    Graph graph;
    const auto uploaded = [&](const HostTensor& values, DType dtype,
                              Layout layout = Layout::channels) {
      const Variable variable(*runtime_.device, {dtype, values.shape(), layout});
      variable.upload(values);
      return graph.read(variable);
    };
    std::vector<Value> wanted{uploaded(given.x, runtime_.dtype),
                              uploaded(given.w, runtime_.dtype, Layout::filter)};
    Value y = emit(ops::Conv{layer.window()},
                   layer.fused ? emit(ops::Relu{}, wanted[0]) : wanted[0], wanted[1]);
    if (layer.fused)
      y = emit(ops::Relu{},
               emit(ops::AddBias{}, y, wanted.emplace_back(uploaded(given.bias, DType::f32))));
    std::vector<Variable> results{graph.output(y)};
    for (const Value& gradient : gradients(y, uploaded(given.dy, runtime_.dtype), wanted))
      results.push_back(graph.output(gradient));

    const Program program(graph, runtime_);
    for (const Variable& result : results)
      result.upload_at(0, std::vector<std::byte>(result.type().bytes(), std::byte{0xFF}));
    program.run();
    Computed computed;
    for (const Variable& result : results)
      computed.results.push_back(as_doubles(result.download()));
    for (const KernelProfile& kernel : program.profile(1)) computed.plans.push_back(kernel.plan);
    return computed;
  }

  // Returns the plans that ran. With `plan`, each pass that it serves must have run on it.
  std::vector<std::string> check(const ConvLayer& layer, const std::string& plan = {}) {
    SCOPED_TRACE(layer.text());
    ConvOperands given{signs(layer.input()), signs(layer.filter()), signs({layer.outputs}),
                       signs(layer.output())};
    // On the CPU no sum may be 0, where rounding would decide the ReLU.
    for (float& bias : given.bias.values<float>()) bias += GetParam().is_cpu() ? 0.5F : 0;
    const auto [results, plans] = compute(layer, given);
    const auto expected = direct_sums(layer, given);
    const double tolerance = std::ranges::count(plans, "winograd") > 0 ? 5e-6 : 0;
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(close(results[i], expected[i], tolerance, /*floor=*/1)) << "result " << i;
    if (!plan.empty()) {
      const int passes = plan == "hopper" && layer.inputs <= 8 ? 2 : 3;  // an image has no gradient
      EXPECT_EQ(std::ranges::count(plans, plan), passes);
    }
    return plans;
  }

  bool emulated() const { return GetParam().kind == Target::Kind::emulated_gpu; }
  void TearDown() override {
    if (!IsSkipped() && emulated()) emulated_controls() = {};
  }

  static constexpr std::array<Index3, 3> kKernels{{{3, 3, 3}, {3, 3, 1}, {1, 1, 1}}};
  std::mt19937 random_{7};
};

}  // namespace ingot::test
