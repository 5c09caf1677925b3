// Layers, with their parameters named and shaped as in PyTorch.
#pragma once

#include "engine/distributed/process_group.h"
#include "layers/scope.h"

namespace ingot {

struct ConvOptions {
  int channels;
  Index3 kernel = {1, 1, 1};  // odd; the padding keeps the size at stride 1
  Index3 stride = {1, 1, 1};
  float init_slope = 0;  // the leaky ReLU slope that He initialisation assumes
  Index3 dilation = {1, 1, 1};
  bool uniform_init = false;  // PyTorch's default initialisation instead of He's
  bool planar = false;        // a Conv2d, whose filter has no depth axis in model files
  bool bias = true;
  float stddev = 0;  // if not 0, the filter's initial stddev, and the bias starts constant
  float initial_bias = 0;
};

struct Dropout {
  float probability = 0;
  Value key = {};
  int layer = 0;  // layers with the same number and key drop the same values
};

// Gives each dropout layer its own number while a network is built.
struct Dropouts {
  Value key = {};  // the random key of the batch's first sample; empty turns dropout off
  int layers = 0;

  Dropout next(float probability) {
    return key && probability > 0 ? Dropout{probability, key, layers++} : Dropout{};
  }
};

struct BatchNormOptions {
  float slope = 1;       // of the leaky ReLU that follows: 0 for a ReLU, and 1 for none
  Value residual = {};   // optional; added before the activation
  bool training = true;  // otherwise it normalises with its running statistics
  const ProcessGroup* synchronised = nullptr;  // if set, statistics span all ranks (SyncBatchNorm)
  // An optional kernels::Slot for each sample. In training, the samples of empty slots are left
  // out of the statistics, and their output is 0.
  Value slots = {};
};

struct GroupNormOptions {
  int groups;
  bool silu = true;  // applies a SiLU after the norm
};

Value conv(const Scope& scope, Value x, const ConvOptions& options);
// A pointwise convolution whose filter has `axes` axes in model files: 2 for Linear, 3 for Conv1d.
Value linear(const Scope& scope, Value x, const ConvOptions& options, int axes = 2);
// Applies a pointwise convolution with `options.channels` to each input, and concatenates them.
Value concat_convs(std::span<const std::pair<Scope, Value>> branches, const ConvOptions& options);
// A transposed convolution whose kernel size equals its stride.
Value conv_transpose(const Scope& scope, Value x, const ConvOptions& options);
// A convolution whose kernel size equals its stride.
Value patch_conv(const Scope& scope, Value x, const ConvOptions& options);
// A 3x3 convolution at only the cells that ops::CellWindows gathered. The channels of the gathered
// map must be a multiple of kChannelPack.
Value conv_of_windows(const Scope& scope, Value windows, const ConvOptions& options);
// Upsamples an image 2x with a depthwise transposed convolution, which is initialised as bilinear.
Value depthwise_conv_transpose(const Scope& scope, Value x);
Value instance_norm(const Scope& scope, Value x);
// The end of a residual block: leaky_relu(norm(x) + residual). The norm's weight starts at 0, so
// that the block starts as its skip connection.
Value residual_instance_norm(const Scope& scope, Value x, Value residual, float slope);
// gelu(norm(dropout of whole channels(x))), plus any residual.
Value instance_norm_gelu(const Scope& scope, Value x, const Dropout& channels, Value residual = {});
// An instance norm with no weight and no bias.
Value instance_norm(Value x);
// Normalises x plus an optional one-voxel `shift`. A bias just before the norm joins that shift.
Value group_norm(const Scope& scope, Value x, const GroupNormOptions& options, Value shift = {});
// The norm cancels a bias just before it, which only shifts the running mean and is not trained.
Value batch_norm(const Scope& scope, Value x, const BatchNormOptions& options = {});
Value relu(Value x, const Dropout& dropout = {});
Value leaky_relu(Value x, float slope);
Value concatenate(Value first, Value second);
// `convolved` must be a result of `conv`, whose bias is fused into the sigmoid's kernel.
Value sigmoid(Value convolved);
// Adds up results of `conv` and an optional x. Their biases are summed first and added once.
Value add_convolved(Value x, std::span<const Value> convolved);
// 2x2 max pooling in height and width.
Value max_pool(Value x);
// Average pooling over blocks of one or two voxels along each axis.
Value avg_pool(Value x, const Index3& block);
// fine + upsample_nearest(coarse). Both must be results of `add_convolved` with an x, whose
// additions are fused into this kernel.
Value add_upsampled(Value fine, Value coarse);

}  // namespace ingot
