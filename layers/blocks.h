// Layers, with their parameters named and shaped as in PyTorch.
#pragma once

#include "engine/distributed/process_group.h"
#include "layers/scope.h"

namespace ingot {

struct ConvOptions {
  int channels;
  Index3 kernel = {1, 1, 1};  // odd; the padding keeps the size at stride 1
  Index3 stride = {1, 1, 1};
  float init_slope = 0;  // of the leaky ReLU that He's initialisation allows for
  Index3 dilation = {1, 1, 1};
  bool uniform_init = false;  // PyTorch's default for the filter and the bias, in place of He's
  bool planar = false;        // a Conv2d, whose filter has no depth in files
  bool bias = true;
  float stddev = 0;  // of the filter's first values, if not 0. The bias then starts as below
  float initial_bias = 0;
};

struct Dropout {
  float probability = 0;
  Value key = {};
  int layer = 0;  // layers with the same number and key drop the same values
};

// Numbers a network's dropout layers as it is built.
struct Dropouts {
  Value key = {};  // of the batch's first sample; without one, nothing is dropped
  int layers = 0;

  Dropout next(float probability) {
    return key && probability > 0 ? Dropout{probability, key, layers++} : Dropout{};
  }
};

struct BatchNormOptions {
  float slope = 1;       // of the leaky ReLU that follows: 0 for a ReLU, and 1 for none
  Value residual = {};   // is added before that
  bool training = true;  // otherwise it normalises with its running statistics
  const ProcessGroup* synchronised = nullptr;  // takes its statistics over the batches of all ranks
  Value slots =
      {};  // one for each sample. In training, the empty ones count for nothing and give 0
};

struct GroupNormOptions {
  int groups;
  bool silu = true;  // follows it
};

Value conv(const Scope& scope, Value x, const ConvOptions& options);
// A pointwise one whose filter has `axes` axes in files: 2 for a Linear, and 3 for a Conv1d.
Value linear(const Scope& scope, Value x, const ConvOptions& options, int axes = 2);
// The concatenation of a pointwise convolution of each input, each with `options.channels`.
Value concat_convs(std::span<const std::pair<Scope, Value>> branches, const ConvOptions& options);
// A transposed convolution whose kernel is its stride.
Value conv_transpose(const Scope& scope, Value x, const ConvOptions& options);
// A convolution whose kernel is its stride.
Value patch_conv(const Scope& scope, Value x, const ConvOptions& options);
// A 3x3 convolution of a picture with whole packs of channels, from what ops::CellWindows took of
// it.
Value conv_of_windows(const Scope& scope, Value windows, const ConvOptions& options);
// Doubles a picture with a transposed convolution of each channel alone, which starts as bilinear.
Value depthwise_conv_transpose(const Scope& scope, Value x);
Value instance_norm(const Scope& scope, Value x);
// gelu(norm(dropout of whole channels(x))), plus any residual.
Value instance_norm_gelu(const Scope& scope, Value x, const Dropout& channels, Value residual = {});
// With no weight and no bias.
Value instance_norm(Value x);
// Of x plus any `shift`, which has one voxel. A bias that comes just before it joins that shift.
Value group_norm(const Scope& scope, Value x, const GroupNormOptions& options, Value shift = {});
// A bias that comes just before it moves only the running mean, and is not trained.
Value batch_norm(const Scope& scope, Value x, const BatchNormOptions& options = {});
Value relu(Value x, const Dropout& dropout = {});
Value leaky_relu(Value x, float slope);
Value concatenate(Value first, Value second);
// `convolved` is what `conv` gave, so that its bias costs no pass of its own.
Value sigmoid(Value convolved);
// The sum of any x and the results of `conv`, likewise.
Value add_convolved(Value x, std::span<const Value> convolved);
// Of 2x2 blocks of height and width.
Value max_pool(Value x);
// Adds `coarse` to each pixel of its 2x2 block. Both are what `add_convolved` gave with an x, so
// that those sums cost no pass of their own.
Value add_upsampled(Value fine, Value coarse);

}  // namespace ingot
