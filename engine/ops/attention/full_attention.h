// Attention over all of a sample's voxels. Each head's matrix products run as pointwise
// convolutions, and so use the tuned convolution plans of either back end.
//
// Below, `heads` holds one [tokens, width] matrix for each head and sample: all queries, then all
// keys, then all values.
#pragma once

#include <cmath>

#include "engine/ops/conv/convolution.h"
#include "kernels/attention/full_attention.h"

namespace ingot::ops {

// Token counts are padded to this, so that every matrix is 256-byte aligned for cuBLASLt's plans.
constexpr int kTokenMultiple = 16;

inline TensorType matrices_type(DType dtype, int64_t count, int64_t rows, int64_t columns) {
  return {dtype, {count, rows, columns}, Layout::channels};
}

// The matrices of a tensor, starting at index `first`.
struct Matrices {
  const Operand& all;
  int first = 0;

  std::byte* at(int index) const {
    return all.data + all.type.bytes() / all.type.samples() * (first + index);
  }
};

// Appends one matrix product for each head. `square` is [tokens, tokens], and the other two are
// [tokens, width]. The forward pass computes square = left * right^T, dgrad computes left = square
// * right, and wgrad computes right = square^T * left in float32.
inline void add_products(Kernels& list, Pass pass, const Operand& square, const Matrices& left,
                         const Matrices& right) {
  const int tokens = square.type.channels();
  for (int i = 0; i < square.type.samples(); ++i) {
    list.emplace_back(kernels::Convolution{pass,
                                           square.type.dtype,
                                           {},
                                           1,
                                           {1, 1, tokens},
                                           left.all.type.channels(),
                                           tokens,
                                           left.at(i),
                                           right.at(i),
                                           Matrices{square}.at(i)});
  }
}

inline kernels::Heads heads_kernel(bool splits, const Operand& matrices, const Operand& rows) {
  const int width = matrices.type.channels();
  return {rows.type.dtype,
          splits,
          rows.type.samples(),
          int(volume(rows.type.size())),
          int(matrices.type.shape[1]),
          rows.type.channels() / width,
          width,
          matrices.data,
          rows.rows()};
}

struct SplitHeads {
  static constexpr std::string_view name = "split_heads";
  int heads;

  TensorType infer(const TensorType& x) const {
    require(x.is_activation() && x.channels() % (heads * kernels::kChannelPack) == 0,
            "the channels do not make heads of whole packs");
    return matrices_type(x.dtype, int64_t{heads} * x.samples(),
                         round_up<int64_t>(volume(x.size()), kTokenMultiple), x.channels() / heads);
  }
  Grads backward(Value dy, Value x) const;
  Kernels lower(const Operand& y, const Operand& x) const { return {heads_kernel(true, y, x)}; }
};

struct JoinHeads {
  static constexpr std::string_view name = "join_heads";
  TensorType result;

  TensorType infer(const TensorType& matrices) const {
    require(matrices == SplitHeads{result.channels() / matrices.channels()}.infer(result),
            "the matrices are not the heads of {}", result.text());
    return result;
  }
  Grads backward(Value dy, Value matrices) const {
    return {emit(SplitHeads{result.channels() / matrices.type().channels()}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& matrices) const {
    return {heads_kernel(false, matrices, y)};
  }
};

inline Grads SplitHeads::backward(Value dy, Value x) const {
  return {emit(JoinHeads{x.type()}, dy)};
}

inline kernels::Softmax softmax_of(const Operand& scores, const Operand& heads, int tokens,
                                   const Operand& weights = {}) {
  const int padded = scores.type.channels();
  return {scores.type.dtype,
          scores.type.samples() * padded,
          tokens,
          padded,
          1 / std::sqrt(float(heads.type.channels())),
          scores.data,
          weights.data};
}

// softmax(Q * K^T / sqrt(width)).
struct AttentionWeights {
  static constexpr std::string_view name = "attention_weights";
  int tokens;

  TensorType infer(const TensorType& heads) const {
    require(heads.samples() % 3 == 0 && heads.shape.at(1) == round_up(tokens, kTokenMultiple),
            "the input is not queries, keys and values");
    return matrices_type(heads.dtype, heads.samples() / 3, heads.shape[1], heads.shape[1]);
  }
  Kernels lower(const Operand& y, const Operand& heads) const {
    Kernels list;
    add_products(list, Pass::forward, y, {heads}, {heads, y.type.samples()});
    list.emplace_back(softmax_of(y, heads, tokens));
    return list;
  }
};

struct ScoresGrad {
  static constexpr std::string_view name = "scores_grad";
  int tokens;

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*heads*/,
                   const TensorType& weights) const {
    return weights;
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& heads,
                const Operand& weights) const {
    Kernels list;
    add_products(list, Pass::forward, y, {dy}, {heads, 2 * y.type.samples()});
    list.emplace_back(softmax_of(y, heads, tokens, weights));
    return list;
  }
};

struct KeysAndValuesGrad {
  static constexpr std::string_view name = "keys_and_values_grad";

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const {
    return matrices_type(DType::f32, 2 * dy.shape[0], dy.shape[1], dy.shape[2]);
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& heads, const Operand& weights,
                const Operand& scores_grad) const {
    Kernels list;
    add_products(list, Pass::wgrad, scores_grad, {heads}, {y});
    add_products(list, Pass::wgrad, weights, {dy}, {y, dy.type.samples()});
    return list;
  }
};

// The gradient of `heads`: computes that of the queries, and appends those of the keys and values.
struct HeadsGrad {
  static constexpr std::string_view name = "heads_grad";

  TensorType infer(const TensorType& heads, const auto&... /*rest*/) const { return heads; }
  Kernels lower(const Operand& y, const Operand& heads, const Operand& scores_grad,
                const Operand& others) const {
    const int count = scores_grad.type.samples();
    Kernels list;
    add_products(list, Pass::dgrad, scores_grad, {y}, {heads, count});
    list.emplace_back(kernels::CastFromFloat{y.type.dtype,
                                             others.type.stored_elements() / kernels::kChannelPack,
                                             Matrices{y}.at(count), others.floats()});
    return list;
  }
};

// Multiplies the attention weights by the values. `weights` must come from the same `heads`,
// because the backward pass includes the path through them.
struct MixValues {
  static constexpr std::string_view name = "mix_values";
  int tokens;

  TensorType infer(const TensorType& heads, const TensorType& weights) const {
    require(weights == AttentionWeights{tokens}.infer(heads), "the weights do not fit the heads");
    return weights.with_channels(heads.channels());
  }
  Grads backward(Value dy, Value heads, Value weights) const {
    const Value scores = emit(ScoresGrad{tokens}, dy, heads, weights);
    return {
        emit(HeadsGrad{}, heads, scores, emit(KeysAndValuesGrad{}, dy, heads, weights, scores))};
  }
  Kernels lower(const Operand& y, const Operand& heads, const Operand& weights) const {
    Kernels list;
    add_products(list, Pass::dgrad, weights, {y}, {heads, 2 * y.type.samples()});
    return list;
  }
};

// `qkv` holds each voxel's queries, keys and values as three consecutive ranges of channels.
inline Value full_attention(Value qkv, int head_count) {
  const auto tokens = int(volume(qkv.type().size()));
  const Value heads = emit(SplitHeads{3 * head_count}, qkv);
  return emit(JoinHeads{qkv.type().with_channels(qkv.type().channels() / 3)},
              emit(MixValues{tokens}, heads, emit(AttentionWeights{tokens}, heads)));
}

}  // namespace ingot::ops
