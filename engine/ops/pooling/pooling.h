// Pooling and upsampling by 2x2 in height and width.
#pragma once

#include "engine/ops/elementwise/elementwise.h"
#include "kernels/pooling/pooling.h"

namespace ingot::ops {

inline TensorType halved(const TensorType& x) {
  require(x.is_activation() && x.size()[1] % 2 == 0 && x.size()[2] % 2 == 0,
          "the input is not a whole number of 2x2 blocks");
  const auto [d, h, w] = x.size();
  return TensorType::activation(x.dtype, x.samples(), {d, h / 2, w / 2}, x.channels());
}

inline kernels::Pool pool(kernels::Pool::Kind kind, const Operand& y, const Operand& fine,
                          const Operand& coarse = {}, const Operand& other = {}) {
  const TensorType half = halved(fine.type);
  return {kind,     half.dtype,  half.extent(), half.size()[2],
          y.rows(), fine.rows(), coarse.rows(), other.rows()};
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
    return {pool(kernels::Pool::Kind::largest_grad, dx, x, dy, other)};
  }
};

struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return halved(x); }
  Grads backward(Value dy, Value x) const { return {emit(MaxPoolGrad{}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {pool(kernels::Pool::Kind::largest, y, x)};
  }
};

// Sums each block and multiplies by `factor`, so 1/4 gives average pooling.
struct SumPool {
  static constexpr std::string_view name = "sum_pool";
  static constexpr OpTraits traits{.strided = true};
  float factor = 1;

  TensorType infer(const TensorType& x) const { return halved(x); }
  Grads backward(Value dy, Value x) const;
  Kernels lower(const Operand& y, const Operand& x) const {
    kernels::Pool k = pool(kernels::Pool::Kind::sum, y, x);
    k.factor = factor;
    return {k};
  }
};

// Repeats each pixel, multiplied by `factor`, over a 2x2 block.
struct UpsampleNearest {
  static constexpr std::string_view name = "upsample_nearest";
  static constexpr OpTraits traits{.strided = true};
  float factor = 1;

  TensorType infer(const TensorType& x) const {
    const auto [d, h, w] = x.size();
    return TensorType::activation(x.dtype, x.samples(), {d, 2 * h, 2 * w}, x.channels());
  }
  Grads backward(Value dy, Value /*x*/) const { return {emit(SumPool{factor}, dy)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    kernels::Pool k = pool(kernels::Pool::Kind::repeat, y, {y.type}, x);
    k.factor = factor;
    return {k};
  }
};

inline Grads SumPool::backward(Value dy, Value /*x*/) const {
  return {emit(UpsampleNearest{factor}, dy)};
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
