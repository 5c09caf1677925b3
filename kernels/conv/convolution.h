// A convolution in any of its three passes. Each back end writes this kernel for itself.
#pragma once

#include <optional>

#include "kernels/conv/epilogue.h"
#include "kernels/norm/norm.h"

namespace ingot {

struct ConvGeometry {
  Index3 kernel{1, 1, 1};
  Index3 stride{1, 1, 1};
  Index3 padding{0, 0, 0};
  Index3 dilation{1, 1, 1};

  // Returns the geometry with "same" padding, which keeps the size for a stride of 1 and an odd
  // kernel.
  static ConvGeometry centred(const Index3& kernel, const Index3& stride, const Index3& dilation) {
    ConvGeometry window{kernel, stride, {}, dilation};
    for (int a = 0; a < 3; ++a) window.padding[a] = kernel[a] / 2 * dilation[a];
    return window;
  }

  Index3 output_size(const Index3& input) const {
    Index3 output;
    for (int a = 0; a < 3; ++a) {
      const int slack = input[a] + 2 * padding[a] - dilation[a] * (kernel[a] - 1) - 1;
      output[a] = slack < 0 ? 0 : slack / stride[a] + 1;
    }
    return output;
  }
  // Returns a tap's offset: it reads the input at output position * stride + shift.
  Index3 shift(int tap) const {
    Index3 at = unflatten(tap, kernel);
    for (int a = 0; a < 3; ++a) at[a] = at[a] * dilation[a] - padding[a];
    return at;
  }
  bool pointwise() const {
    return volume(kernel) == 1 && volume(stride) == 1 && padding == Index3{};
  }
};

namespace kernels {

// x is [samples, size, inputs], w is [outputs, kernel, inputs] and y is [samples, output size,
// outputs]. All are dense, with channel counts padded to whole packs. `pass` selects which is
// written from the other two: y, the gradient of x, or the gradient of w. The gradient of w is
// float whatever `dtype` is.
struct Convolution {
  static constexpr std::string_view name = "convolution";
  enum class Pass : uint8_t { forward, dgrad, wgrad };

  // A pointwise convolution of another tensor, whose result is added to this one's.
  struct Term {
    void* source;
    void* filter;
    int channels;  // of the source
  };
  // Stores a pointwise convolution's y through a depth-to-space, which makes it a transposed
  // convolution. Each row of y becomes a block of voxels in a finer tensor. The bias and its
  // gradient have the finer tensor's channels.
  struct DepthToSpace {
    Index3 block;
    int pitch;  // of the finer tensor
  };
  // Work that a plan may fuse to save a pass over memory. unfused.h runs what a plan leaves out.
  struct Fused {
    static constexpr int kMaxTerms = 4;

    int term_count = 0;
    std::array<Term, kMaxTerms> terms = {};         // added to the convolution's result
    Epilogue epilogue = {};                         // applied after the terms
    float* bias_grad = nullptr;                     // wgrad only: dy summed over its rows
    std::optional<NormStatistics> statistics = {};  // forward only: computed over the stored y

    // With any of these, x or y is not stored as one dense tensor. They are set only if the device
    // `reads_in_place`.
    std::optional<NormInputs> input_norm = {};  // x is this norm's result; `x` holds its input
    std::optional<void*> second_half = {};      // of x's channels, where `x` holds only the first
    std::optional<DepthToSpace> depth_to_space = {};
  };

  Pass pass;
  DType dtype;
  ConvGeometry window;
  int samples;
  Index3 size;
  int inputs;
  int outputs;
  void* x;
  void* w;
  void* y;
  Fused fused = {};
  bool accumulates = false;  // adds to the result; only for a GPU's terms, in unfused.h

  Index3 output_size() const { return window.output_size(size); }
  int padded_inputs() const { return round_up(inputs, kChannelPack); }
  int padded_outputs() const { return round_up(outputs, kChannelPack); }
  // These four describe y as it is stored, that is, after any depth-to-space.
  Index3 block() const {
    return fused.depth_to_space ? fused.depth_to_space->block : Index3{1, 1, 1};
  }
  int64_t y_rows() const { return samples * volume(output_size()) * volume(block()); }
  int y_channels() const { return padded_outputs() / int(volume(block())); }
  int y_pitch() const {
    return fused.depth_to_space ? fused.depth_to_space->pitch : padded_outputs();
  }
  int64_t filter_elements() const {
    return padded_outputs() * volume(window.kernel) * padded_inputs();
  }
  // Returns a fused term as a convolution of its own, which adds to this one's result.
  Convolution term(int index) const {
    const auto [source, filter, channels] = fused.terms[index];
    if (pass == Pass::forward)
      return {pass,   dtype,  {}, samples, output_size(), channels, outputs,
              source, filter, y,  {},      true};
    return {pass, dtype, {}, samples, size, inputs, channels, x, filter, source, {}, true};
  }
  double operations() const {
    double products = double(volume(output_size()) * volume(window.kernel)) * inputs * outputs;
    const int64_t results =
        pass == Pass::forward ? volume(output_size()) * outputs : volume(size) * inputs;
    for (int i = 0; i < fused.term_count; ++i)
      products += double(results) * fused.terms[i].channels;
    return 2 * samples * products;
  }
  Cost cost() const { return {.operations = operations()}; }
};

}  // namespace kernels
}  // namespace ingot
