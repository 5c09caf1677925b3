#include "kernels/cpu/window_attention.h"

#include <utility>

#include "kernels/core/kernel_table.h"
#include "kernels/cpu/simd/transpose.h"
#include "kernels/elementwise/activations.h"

namespace ingot::cpu {
namespace {

using kernels::AttentionInputs, kernels::Float8, kernels::kChannelPack, kernels::Windows;

float sum_of(Float8 v) { return ((v[0] + v[4]) + (v[1] + v[5])) + ((v[2] + v[6]) + (v[3] + v[7])); }

// One head, in one window after another. Its matrices lie in scratch memory, with the tokens and
// the head's width padded to whole packs.
class Head {
 public:
  static int64_t scratch_floats(const AttentionInputs& in) {
    const int64_t keys = round_up(in.windows.tokens(), kChannelPack);
    return keys * (6 * round_up<int64_t>(in.width, kChannelPack) + 3 * keys);
  }

  Head(const Microkernels& simd, const AttentionInputs& in, int head, float* scratch)
      : simd_(simd), in_(in), head_(head) {
    std::fill_n(scratch, scratch_floats(in), 0.F);
    for (float** matrix : {&q_, &k_, &v_, &dy_, &transposed_, &product_})
      *matrix = std::exchange(scratch, scratch + keys_ * width_);
    for (float** matrix : {&bias_, &weights_, &score_grads_})
      *matrix = std::exchange(scratch, scratch + keys_ * keys_);

    for (int i = 0; i < count_; ++i) tokens_[i] = in.windows.token(0, i);
    for (int query = 0; query < count_; ++query) {
      const int entry = tokens_[query].offset + in.windows.centre();
      for (int key = 0; key < keys_; ++key) {
        bias_[query * keys_ + key] =
            key < count_ ? in.table[(entry - tokens_[key].offset) * in.heads + head] : -INFINITY;
      }
    }
  }

  // Loads a window, and computes its attention weights.
  void attend(int window) {
    for (int i = 0; i < count_; ++i) {
      tokens_[i] = in_.windows.token(window, i);
      wrapped_[i] = tokens_[i].wrapped;
    }
    for (const auto& [part, to] : {std::pair{AttentionInputs::kQueries, q_},
                                   {AttentionInputs::kKeys, k_},
                                   {AttentionInputs::kValues, v_}})
      gather(static_cast<const float*>(in_.qkv) + in_.in_qkv(0, part, head_), 3, to);
    multiply_tokens(q_, k_, weights_);
    for (int query = 0; query < count_; ++query) softmax(query);
  }

  void write_result(float* y) const { mix(weights_, false, v_, 1, y + in_.in_result(0, head_), 1); }

  // Also adds the scores' gradients to `score_sums`, [queries, keys].
  void write_gradients(const float* dy, float* qkv_grad, float* score_sums) const {
    gather(dy + in_.in_result(0, head_), 1, dy_);
    multiply_tokens(dy_, v_, score_grads_);
    for (int64_t query = 0; query < count_; ++query) {
      const float* weights = weights_ + query * keys_;
      float* grads = score_grads_ + query * keys_;
      Float8 products{};
      for (int key = 0; key < keys_; key += kChannelPack)
        products += simd::load(weights + key) * simd::load(grads + key);
      const float mean = sum_of(products);
      for (int key = 0; key < keys_; ++key) grads[key] = weights[key] * (grads[key] - mean);
      for (int key = 0; key < count_; ++key) score_sums[query * count_ + key] += grads[key];
    }
    const auto grad_of = [&](AttentionInputs::Part part) {
      return qkv_grad + in_.in_qkv(0, part, head_);
    };
    mix(score_grads_, false, k_, in_.scale, grad_of(AttentionInputs::kQueries), 3);
    mix(score_grads_, true, q_, in_.scale, grad_of(AttentionInputs::kKeys), 3);
    mix(weights_, true, dy_, 1, grad_of(AttentionInputs::kValues), 3);
  }

 private:
  // A tensor's row has `parts` vectors for each head.
  int64_t row_of(int token, int parts) const {
    return in_.in_result(tokens_[token].row, 0) * parts;
  }

  void gather(const float* from, int parts, float* to) const {
    for (int i = 0; i < count_; ++i)
      std::copy_n(from + row_of(i, parts), in_.width, to + i * width_);
  }

  // pairs = a b'.
  void multiply_tokens(const float* a, const float* b, float* pairs) const {
    simd::transpose(b, width_, int(keys_), in_.width, transposed_, keys_);
    simd_.gemm({.rows = count_,
                .columns = int(keys_),
                .depth = in_.width,
                .a = a,
                .a_row = width_,
                .b = transposed_,
                .b_row = keys_,
                .c = pairs,
                .c_row = keys_});
  }

  // Writes scale * pairs * vectors to the window's rows of a tensor.
  void mix(const float* pairs, bool transposed, const float* vectors, float scale, float* to,
           int parts) const {
    simd_.gemm({.rows = count_,
                .columns = int(width_),
                .depth = count_,
                .a = pairs,
                .a_row = transposed ? 1 : keys_,
                .a_column = transposed ? keys_ : 1,
                .b = vectors,
                .b_row = width_,
                .c = product_,
                .c_row = width_});
    for (int i = 0; i < count_; ++i) {
      const float* row = product_ + i * width_;
      std::transform(row, row + in_.width, to + row_of(i, parts),
                     [=](float value) { return scale * value; });
    }
  }

  void softmax(int query) const {
    float* const row = weights_ + query * keys_;
    Float8 largest = Float8{} - INFINITY;
    for (int key = 0; key < keys_; key += kChannelPack) {
      const Float8 mask =
          simd::load(&wrapped_[key]) == wrapped_[query] ? Float8{} : Float8{} + Windows::kMasked;
      const Float8 score =
          simd::load(row + key) * in_.scale + simd::load(bias_ + query * keys_ + key) + mask;
      largest = score > largest ? score : largest;
      simd::store(row + key, score);
    }
    const float top = std::ranges::max(same_bits<std::array<float, kChannelPack>>(largest));
    Float8 total{};
    for (int key = 0; key < keys_; key += kChannelPack) {
      const Float8 gap = simd::load(row + key) - top;
      // Masked keys get exactly 0. The exponential clamps its input, and so would hide a NaN.
      const Float8 weight =
          gap > -40 ? kernels::exp_of_negative(gap) : (gap <= -40 ? Float8{} : gap);
      total += weight;
      simd::store(row + key, weight);
    }
    const float inverse = 1 / sum_of(total);
    for (int key = 0; key < keys_; ++key) row[key] *= inverse;
  }

  const Microkernels& simd_;
  const AttentionInputs& in_;
  int head_, count_ = in_.windows.tokens();
  int64_t keys_ = round_up(count_, kChannelPack), width_ = round_up(in_.width, kChannelPack);
  std::array<Windows::Token, Windows::kMaxTokens> tokens_{};
  std::array<float, Windows::kMaxTokens> wrapped_{};
  float *q_{}, *k_{}, *v_{}, *dy_{}, *transposed_{}, *product_{};  // [tokens, width]
  float *bias_{}, *weights_{}, *score_grads_{};                    // [queries, keys]
};

// A job takes one head through a group of windows, which share its position bias.
int window_groups(const AttentionInputs& in) {
  return std::min(ceil_div(in.windows.count(), 2), ceil_div(128, in.heads));
}

// Calls visit(head, group, head's index) on each head of each window.
void for_heads(Skeletons& on, const AttentionInputs& in, const auto& visit) {
  const int groups = window_groups(in);
  for_each_with_scratch(on, int64_t{groups} * in.heads, Head::scratch_floats(in),
                        [&](int64_t job, float* scratch) {
                          const int group = int(job / in.heads), index = int(job % in.heads);
                          Head head(on.simd, in, index, scratch);
                          for (int window = group; window < in.windows.count(); window += groups) {
                            head.attend(window);
                            visit(head, group, index);
                          }
                        });
}

void attention(Skeletons& on, const kernels::Attention& k) {
  for_heads(on, k.in, [&](const Head& head, int /*group*/, int /*index*/) {
    head.write_result(static_cast<float*>(k.y));
  });
}

void attention_grad(Skeletons& on, const kernels::AttentionGrad& k) {
  const int groups = window_groups(k.in);
  const int64_t pitch = k.in.score_pitch(),
                pairs = int64_t{k.in.windows.tokens()} * k.in.windows.tokens();
  float* const score_sums = on.scratch<float>(groups * pitch);
  if (!on.measuring()) std::fill_n(score_sums, groups * pitch, 0.F);
  for_heads(on, k.in, [&](const Head& head, int group, int index) {
    head.write_gradients(static_cast<const float*>(k.dy), static_cast<float*>(k.qkv_grad),
                         score_sums + group * pitch + index * pairs);
  });
  kernels::sum_table_grad(on, k, score_sums, groups);
}

}  // namespace

Launch prepare_specialised(const Skeletons& on, const kernels::Attention& k) {
  require_float32(k.dtype);
  return kernels::make_launch(attention, on, k, "gemm");
}

Launch prepare_specialised(const Skeletons& on, const kernels::AttentionGrad& k) {
  require_float32(k.dtype);
  return kernels::make_launch(attention_grad, on, k, "gemm");
}

}  // namespace ingot::cpu
