// Pooling and upsampling, by 2x2 in height and width unless an op has another `block`.
#pragma once

#include "engine/ops/elementwise/elementwise.h"
#include "kernels/pooling/pooling.h"

namespace ingot::ops {

constexpr Index3 kPlanarBlock{1, 2, 2};

inline TensorType halved(const TensorType& x, const Index3& block = kPlanarBlock) {
  require(x.is_activation(), "the input is not an activation");
  Index3 size = x.size();
  for (int a = 0; a < 3; ++a) {
    require(block[a] <= 2 && size[a] % block[a] == 0, "the input is not a whole number of blocks");
    size[a] /= block[a];
  }
  return TensorType::activation(x.dtype, x.samples(), size, x.channels());
}

inline kernels::MaxPool max_pool_kernel(const Operand& y, const Operand& fine,
                                        const Operand& dy = {}, const Operand& other = {}) {
  const TensorType half = halved(fine.type);
  return {half.dtype,  half.extent(), half.size()[2], y.rows(),
          fine.rows(), dy.rows(),     other.rows()};
}

// Takes (dy, x), and an optional gradient to add to the result.
struct MaxPoolGrad {
  static constexpr std::string_view name = "max_pool_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& x, const auto&... /*other*/) const {
    return x;
  }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x,
                const Operand& other = {}) const {
    return {max_pool_kernel(dx, x, dy, other)};
  }
};

struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return halved(x); }
  Grads backward(Value dy, Value x) const { return {emit(MaxPoolGrad{}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const { return {max_pool_kernel(y, x)}; }
};

// Sums each block and multiplies by `factor`, so 1 over its voxels gives average pooling.
struct SumPool {
  static constexpr std::string_view name = "sum_pool";
  static constexpr OpTraits traits{.strided = true};
  float factor = 1;
  Index3 block = kPlanarBlock;

  TensorType infer(const TensorType& x) const { return halved(x, block); }
  Grads backward(Value dy, Value x) const;
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::SumPool{y.type.dtype, false, y.type.extent(), y.type.size(), block, factor,
                             y.rows(), x.rows()}};
  }
};

// Repeats each voxel, multiplied by `factor`, over a block.
struct UpsampleNearest {
  static constexpr std::string_view name = "upsample_nearest";
  static constexpr OpTraits traits{.strided = true};
  float factor = 1;
  Index3 block = kPlanarBlock;

  TensorType infer(const TensorType& x) const {
    const auto [d, h, w] = x.size();
    return TensorType::activation(x.dtype, x.samples(), {d * block[0], h * block[1], w * block[2]},
                                  x.channels());
  }
  Grads backward(Value dy, Value /*x*/) const { return {emit(SumPool{factor, block}, dy)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::SumPool{x.type.dtype, true, x.type.extent(), x.type.size(), block, factor,
                             y.rows(), x.rows()}};
  }
};

inline Grads SumPool::backward(Value dy, Value /*x*/) const {
  return {emit(UpsampleNearest{factor, block}, dy)};
}

// fine + upsample_nearest(coarse), with both terms computed in the same kernel. The inputs are the
// three of the fine AddWithBias, followed by the three of the coarse one.
struct AddUpsampled {
  static constexpr std::string_view name = "add_upsampled";
  static constexpr OpTraits traits{.strided = true, .in_place = true};

  TensorType infer(std::span<const TensorType> in) const {
    const TensorType fine = AddWithBias{}.infer(in[0], in[1], in[2]);
    require(AddWithBias{}.infer(in[3], in[4], in[5]) == halved(fine),
            "the second sum is not half the size of the first");
    return fine;
  }
  Grads backward_from_result(Value dy, Value /*y*/) const {
    const Value pooled = emit(SumPool{}, dy);
    const Value bias_grad = emit(ChannelSum{}, pooled);
    return {dy, dy, bias_grad, pooled, pooled, bias_grad};
  }
  Kernels lower(const Operand& y, std::span<const Operand> in) const {
    const TensorType& coarse = in[3].type;
    return {kernels::AddUpsampled{coarse.dtype,
                                  coarse.extent(),
                                  coarse.size()[2],
                                  y.rows(),
                                  {in[0].rows(), in[1].rows(), in[2].floats()},
                                  {in[3].rows(), in[4].rows(), in[5].floats()}}};
  }
};

}  // namespace ingot::ops
