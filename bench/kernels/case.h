#pragma once

#include <functional>

#include "bench/kernels/reference.h"
#include "engine/autograd.h"
#include "engine/ops/landmarks/faces.h"
#include "engine/ops/segmentation/clicks.h"
#include "engine/program.h"
#include "layers/segmentation_loss.h"

namespace ingot::bench {

// The graph of a layer that ingot/kernel.h does not cover, over random inputs. They are exact in
// bf16, so every device gets the same values. With a runtime that has no device, it builds only the
// graph.
class Case {
 public:
  Case(Runtime& runtime, int samples, const Index3& size, const std::function<void(Case&)>& build)
      : runtime_(runtime), samples_(samples), size_(size) {
    build(*this);
  }

  Value activation(int channels) {
    return input(TensorType::activation(runtime_.dtype, samples_, size_, channels));
  }
  Value planes() { return input(ops::planes_type(samples_, 1, size_)); }
  Value labels(int classes) {
    HostTensor labels(DType::i16, ops::labels_type(samples_, size_).shape);
    for (int16_t& label : labels.values<int16_t>()) label = int16_t(random_.below(classes));
    return graph.constant(std::move(labels));
  }
  Value clicks() {
    HostTensor clicks(DType::u8, ops::clicks_type(size_).shape);
    for (int i = 0; i < 20; ++i)
      clicks.values<uint8_t>()[random_.below(int(2 * volume(size_)))] = 1;
    return graph.constant(std::move(clicks));
  }
  Value maps(int channels, DType dtype) {
    return input(TensorType::activation(dtype, samples_, size_, channels), 0, 1);
  }
  // Maps whose middle rows are brighter. STAR's loss is ill-conditioned where a map has no main
  // axis.
  Value elongated_maps(int channels) {
    const auto type = TensorType::activation(runtime_.dtype, samples_, size_, channels);
    return input(type, 0, 1, [&](std::span<float> values) {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const int64_t row = i / channels / size_[2] % size_[1];
        if (3 * row / size_[1] != 1) values[i] /= 16;
      }
    });
  }
  Value landmarks(int points, float low, float high) {
    return input(ops::landmarks_type(samples_, points), low, high);
  }
  // Random boxes with a twelfth of the image's width and height. A single box covers the image.
  Value regions(int count) {
    const auto [height, width] = std::pair{float(size_[1]), float(size_[2])};
    const float share = count == 1 ? 1 : 1 / 12.F;
    std::vector<float> corners;
    for (int i = 0; i < samples_ * count; ++i) {
      const float left = random_.uniform(0, 1 - share) * width;
      const float top = random_.uniform(0, 1 - share) * height;
      corners.insert(corners.end(), {left, top, left + share * width, top + share * height});
    }
    return graph.constant(HostTensor::of(corners, {samples_, count, 4}));
  }
  Value vector(int channels) { return input(TensorType::vector(channels)); }
  Value input(const TensorType& type, float low = -1, float high = 1,
              const std::function<void(std::span<float>)>& edit = {}) {
    if (!runtime_.device) return graph.read(Variable(type));
    const Variable variable(*runtime_.device, type);
    HostTensor values = noise(type.shape, DType::bf16, graph.size(), low, high);
    if (edit) edit(values.values<float>());
    variable.upload(values);
    return graph.read(variable);
  }

  void output(Value value) { outputs.push_back(graph.output(value)); }
  // Outputs the gradients of `wanted`, given a random upstream gradient for y.
  void output_gradients(Value y, const std::vector<Value>& wanted) {
    for (const Value& gradient : gradients(y, input(y.type()), wanted)) output(gradient);
  }

  DType dtype() const { return runtime_.dtype; }
  int crop_size() const { return kernels::kCropPerMap * size_[1]; }

  Graph graph;

  std::vector<Variable> outputs;

 private:
  Runtime& runtime_;
  int samples_;
  Index3 size_;
  kernels::Random random_{1, 0, 0, kernels::Use::synthetic_data};
};

}  // namespace ingot::bench
