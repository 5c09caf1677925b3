#pragma once

#include "engine/ops/elementwise/elementwise.h"
#include "kernels/layout/rearrange.h"

namespace ingot::ops {

// Appends a copy of `count` channels, unless the memory plan has put them in place already.
inline void copy_channels(Kernels& list, const Operand& to, int to_first, const Operand& from,
                          int from_first, int count) {
  const size_t element = size_of(to.type.dtype);
  if (to.data + to_first * element == from.data + from_first * element) return;
  list.emplace_back(kernels::CopyChannels{to.type.dtype, to.type.extent().rows(), count,
                                          to_first + count == to.type.channels(), to.rows(),
                                          to_first, from.rows(), from_first});
}

struct SliceChannels {
  static constexpr std::string_view name = "slice_channels";
  static constexpr OpTraits traits{.strided = true};
  int first;
  int count;

  TensorType infer(const TensorType& x) const {
    require(first >= 0 && count > 0 && first + count <= x.channels(), "the slice is out of range");
    return x.with_channels(count);
  }
  Kernels lower(const Operand& y, const Operand& x) const {
    Kernels list;
    copy_channels(list, y, 0, x, first, count);
    return list;
  }
};

struct ConcatChannels {
  static constexpr std::string_view name = "concat_channels";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& a, const TensorType& b) const {
    require(a.is_activation() && a.with_channels(b.channels()) == b,
            "only the channels may differ");
    return a.with_channels(a.channels() + b.channels());
  }
  Grads backward(Value dy, Value a, Value b) const {
    const int split = a.type().channels();
    return {emit(SliceChannels{0, split}, dy), emit(SliceChannels{split, b.type().channels()}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& a, const Operand& b) const {
    Kernels list;
    copy_channels(list, y, 0, a, 0, a.type.channels());
    copy_channels(list, y, a.type.channels(), b, 0, b.type.channels());
    return list;
  }
};

// Pads or crops a filter or a bias to `outputs` output channels. Channel i moves to i + shift, and
// the remaining channels are zero.
struct ShiftOutputs {
  static constexpr std::string_view name = "shift_outputs";
  int shift;
  int outputs;

  TensorType infer(TensorType x) const {
    require(x.layout == Layout::filter || x == TensorType::vector(x.channels()),
            "the input is neither a filter nor a bias");
    x.shape.front() = outputs;
    return x;
  }
  Grads backward(Value dy, Value x) const {
    return {emit(ShiftOutputs{-shift, x.type().samples()}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& x) const {
    const int64_t count = y.type.stored_elements();
    const int64_t each = count / round_up(outputs, kernels::kChannelPack);
    return {kernels::ShiftElements{y.type.dtype, count, std::max(shift, 0) * each,
                                   std::min(x.type.samples() + shift, outputs) * each, shift * each,
                                   y.data, x.data}};
  }
};

inline kernels::ShuffleBlocks shuffle_blocks(bool to_space, const Index3& block,
                                             const Operand& coarse, const Operand& fine,
                                             const Operand& bias = {}) {
  return {fine.type.dtype,   to_space,      fine.type.samples(), coarse.type.size(), block,
          fine.type.pitch(), coarse.rows(), fine.rows(),         bias.floats()};
}

// The reverse of DepthToSpace.
struct SpaceToDepth {
  static constexpr std::string_view name = "space_to_depth";
  static constexpr OpTraits traits{.strided = true};
  Index3 block;

  TensorType infer(const TensorType& x) const {
    Index3 size = x.size();
    for (int a = 0; a < 3; ++a) {
      require(size[a] % block[a] == 0, "the size is not a whole number of blocks");
      size[a] /= block[a];
    }
    return TensorType::activation(x.dtype, x.samples(), size, int(volume(block)) * x.pitch());
  }
  Grads backward(Value dy, Value x) const;
  Kernels lower(const Operand& y, const Operand& x) const {
    return {shuffle_blocks(false, block, y, x)};
  }
};

// Turns each voxel into a block of voxels with `channels` channels. The input's channels hold those
// voxels in turn, each padded to kChannelPack. The optional second input is a bias.
struct DepthToSpace {
  static constexpr std::string_view name = "depth_to_space";
  static constexpr OpTraits traits{.strided = true};
  Index3 block;
  int channels;

  TensorType infer(const TensorType& x, const TensorType& bias = {}) const {
    require(x.is_activation() &&
                x.channels() == volume(block) * round_up(channels, kernels::kChannelPack),
            "the channels do not make whole blocks");
    require(bias == TensorType{} || bias == TensorType::vector(channels), "the bias does not fit");
    Index3 size = x.size();
    for (int a = 0; a < 3; ++a) size[a] *= block[a];
    return TensorType::activation(x.dtype, x.samples(), size, channels);
  }
  Grads backward(Value dy, Value /*x*/, Value bias = {}) const {
    return {emit(SpaceToDepth{block}, dy), bias ? emit(ChannelSum{}, dy) : Value{}};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& bias = {}) const {
    return {shuffle_blocks(true, block, x, y, bias)};
  }
};

inline Grads SpaceToDepth::backward(Value dy, Value x) const {
  return {emit(DepthToSpace{block, x.type().channels()}, dy)};
}

// The type of float planes (unpadded NCDHW), which is the layout of images outside a network.
inline TensorType planes_type(int samples, int channels, const Index3& size) {
  return {DType::f32, {samples, channels, size[0], size[1], size[2]}};
}

inline Index3 plane_size(const TensorType& planes) {
  require(planes.dtype == DType::f32 && planes.layout == Layout::dense && planes.shape.size() == 5,
          "the input is not float planes");
  return {int(planes.shape[2]), int(planes.shape[3]), int(planes.shape[4])};
}

struct ToChannelsLast {
  static constexpr std::string_view name = "to_channels_last";
  static constexpr OpTraits traits{.strided = true};
  DType dtype;

  TensorType infer(const TensorType& planes) const {
    return TensorType::activation(dtype, planes.samples(), plane_size(planes),
                                  int(planes.shape[1]));
  }
  Kernels lower(const Operand& y, const Operand& planes) const {
    return {kernels::ToChannelsLast{dtype, y.type.samples(), y.type.channels(), y.type.size(),
                                    y.rows(), planes.floats()}};
  }
};

inline TensorType labels_type(int samples, const Index3& size) {
  return {DType::i16, {samples, size[0], size[1], size[2]}};
}

struct SubsampleLabels {
  static constexpr std::string_view name = "subsample_labels";
  Index3 step;

  TensorType infer(const TensorType& labels) const {
    Index3 size = labels.size();
    for (int a = 0; a < 3; ++a) {
      require(size[a] % step[a] == 0, "the size is not a whole number of steps");
      size[a] /= step[a];
    }
    return labels_type(labels.samples(), size);
  }
  Kernels lower(const Operand& y, const Operand& labels) const {
    return {kernels::SubsampleLabels{y.type.samples(), labels.type.size(), step, y.as<int16_t>(),
                                     labels.as<int16_t>()}};
  }
};

}  // namespace ingot::ops
