// Window attention in bf16 on tensor cores, for windows of up to 64 tokens and heads up to 64 wide.
//
// A block gathers one head of one window into shared memory, padded with zeros to whole tiles. Each
// warp takes 16 queries. Their scores stay in registers, because the accumulator layout of one mma
// matches the A operand of the next.
//
// The backward kernel recomputes the scores, and transposes them through shared memory for its sums
// over queries. Each block handles many windows and accumulates their score gradients in registers,
// so the gradient of the position bias table is a short sum in a fixed order.
#pragma once

#include "kernels/attention/window_attention.h"
#include "kernels/core/kernel_table.h"
#include "kernels/core/random.h"
#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/skeletons.cuh"

namespace ingot::cuda::attention {

using kernels::AttentionInputs;
using kernels::Windows;

constexpr int kMaxTokens = 64;
constexpr int kMaxWidth = 64;
constexpr int kMaxEntries = 7 * 7 * 7;
constexpr int kMaxParts = 192;  // backward blocks per head; fixed, so all GPUs sum in one order

// A matrix in shared memory. Rows are padded by 8 so that fragment loads avoid bank conflicts.
template <int Rows, int Columns>
struct Tile {
  alignas(16) Bf16 at[Rows][Columns + 8];

  __device__ __forceinline__ uint32_t& row_pair(int row, int column) {
    return reinterpret_cast<uint32_t&>(at[row][column]);
  }
  __device__ __forceinline__ uint32_t column_pair(int row, int column) const {
    return at[row][column].bits | uint32_t{at[row + 1][column].bits} << 16;
  }
};

template <int Warps, int Width>
class Head {
 public:
  static constexpr int kTokens = 16 * Warps;
  static constexpr int kThreads = Warps * kWarpLanes;
  using Vectors = Tile<kTokens, Width>;
  // Element e of tile n is in row `row(e)` and column `column(n) + e % 2`.
  using Scores = float[kTokens / 8][4];
  using Sums = float[Width / 8][4];

  struct Shared {
    Vectors queries, keys, values;
    Windows::Token tokens[kTokens];
    float table[kMaxEntries];
  };
  struct GradShared : Shared {
    Vectors dy;
    Tile<kTokens, kTokens> scores;
  };

  __device__ __forceinline__ Head(const AttentionInputs& in, int head, Shared& shared)
      : in_(in), head_(head), count_(in.windows.tokens()), shared_(shared) {
    for (int i = thread_; i < in.windows.entries(); i += kThreads)
      shared.table[i] = in.table[i * in.heads + head];
  }

  __device__ __forceinline__ int row(int element) const {
    return first_row_ + g_ + element / 2 * 8;
  }
  __device__ __forceinline__ int column(int tile) const { return 8 * tile + 2 * t_; }

  // Loads a window's queries, keys and values. They are ready after the next __syncthreads().
  __device__ __forceinline__ void gather(int window) const {
    if (thread_ < kTokens)
      shared_.tokens[thread_] = in_.windows.token(window, std::min(thread_, count_ - 1));
    __syncthreads();
    const int pitch = 3 * in_.heads * in_.width;
    const Bf16* qkv = static_cast<const Bf16*>(in_.qkv);
    gather(shared_.queries, qkv + in_.in_qkv(0, AttentionInputs::kQueries, head_), pitch);
    gather(shared_.keys, qkv + in_.in_qkv(0, AttentionInputs::kKeys, head_), pitch);
    gather(shared_.values, qkv + in_.in_qkv(0, AttentionInputs::kValues, head_), pitch);
  }
  // Loads two channels at a time, because a head of 50 channels is only 4-byte aligned.
  __device__ __forceinline__ void gather(Vectors& tile, const Bf16* first, int pitch) const {
    UNROLL
    for (int round = 0; round < Width / 4; ++round) {
      const int i = round * kThreads + thread_;
      const int token = i / (Width / 2);
      const int channel = i % (Width / 2) * 2;
      tile.row_pair(token, channel) =
          token < count_ && channel < in_.width
              ? load_read_only<uint32_t>(element(first + channel, shared_.tokens[token].row, pitch))
              : 0;
    }
  }
  __device__ __forceinline__ void scatter(const Sums& sums, float scale, Bf16* first,
                                          int pitch) const {
    UNROLL
    for (int e = 0; e < 4; e += 2) {
      Bf16* to = element(first, shared_.tokens[row(e)].row, pitch);
      UNROLL
      for (int n = 0; n < Width / 8; ++n) {
        if (row(e) < count_ && column(n) < in_.width)
          store_global(to + column(n), pair_of(sums[n][e] * scale, sums[n][e + 1] * scale));
      }
    }
  }

  // scores += a b^T, for this warp's rows of `a`.
  __device__ __forceinline__ void dot_rows(Scores& scores, Vectors& a, Vectors& b) const {
    UNROLL
    for (int c = 0; c < Width; c += 16) {
      const int k = c + 2 * t_;
      const uint32_t a0 = a.row_pair(row(0), k), a1 = a.row_pair(row(2), k);
      const uint32_t a2 = a.row_pair(row(0), k + 8), a3 = a.row_pair(row(2), k + 8);
      UNROLL
      for (int n = 0; n < kTokens / 8; ++n)
        mma(scores[n], a0, a1, a2, a3, b.row_pair(8 * n + g_, k), b.row_pair(8 * n + g_, k + 8));
    }
  }
  // sums += scores b, for this warp's queries.
  __device__ __forceinline__ void weighted_sum(Sums& sums, const Scores& scores,
                                               const Vectors& b) const {
    UNROLL
    for (int n = 0; n < kTokens / 8; n += 2) {
      add_rows(sums,
               {pair_of(scores[n][0], scores[n][1]), pair_of(scores[n][2], scores[n][3]),
                pair_of(scores[n + 1][0], scores[n + 1][1]),
                pair_of(scores[n + 1][2], scores[n + 1][3])},
               b, column(n));
    }
  }
  // sums += scores^T b, for this warp's keys. `all` collects the scores of every warp.
  __device__ __forceinline__ void weighted_sum_transposed(Sums& sums, const Scores& scores,
                                                          Tile<kTokens, kTokens>& all,
                                                          const Vectors& b) const {
    UNROLL
    for (int n = 0; n < kTokens / 8; ++n) {
      all.row_pair(row(0), column(n)) = pair_of(scores[n][0], scores[n][1]);
      all.row_pair(row(2), column(n)) = pair_of(scores[n][2], scores[n][3]);
    }
    __syncthreads();
    UNROLL
    for (int n = 0; n < kTokens / 8; n += 2) {
      const int k = column(n);
      add_rows(sums,
               {all.column_pair(k, row(0)), all.column_pair(k, row(2)),
                all.column_pair(k + 8, row(0)), all.column_pair(k + 8, row(2))},
               b, k);
    }
  }

  // Computes the attention weights of this warp's queries, with the position bias and the mask.
  __device__ __forceinline__ void softmax(Scores& scores) const {
    dot_rows(scores, shared_.queries, shared_.keys);
    UNROLL
    for (int first = 0; first < 4; first += 2) {
      const Windows::Token query = shared_.tokens[row(first)];
      const float* table = shared_.table + query.offset + in_.windows.centre();
      float largest = -INFINITY;
      for_row(first, [&](int n, int e) {
        const Windows::Token key = shared_.tokens[column(n) + e % 2];
        const float score =
            scores[n][e] * in_.scale + table[-key.offset] + Windows::mask(query, key);
        scores[n][e] = column(n) + e % 2 < count_ ? score : -INFINITY;
        largest = fmaxf(largest, scores[n][e]);
      });
      largest = fmaxf(largest, shuffle_xor(largest, 1));
      largest = fmaxf(largest, shuffle_xor(largest, 2));
      float total = 0;
      for_row(first, [&](int n, int e) {
        total += scores[n][e] = exp2f((scores[n][e] - largest) * 1.44269504F);
      });
      const float inverse = 1 / sum_of_row(total);
      for_row(first, [&](int n, int e) { scores[n][e] *= inverse; });
    }
  }
  // Turns the gradients of the attention weights into gradients of the scores, in place.
  __device__ __forceinline__ static void softmax_backward(Scores& grads, const Scores& weights) {
    UNROLL
    for (int first = 0; first < 4; first += 2) {
      float mean = 0;
      for_row(first, [&](int n, int e) { mean += weights[n][e] * grads[n][e]; });
      mean = sum_of_row(mean);
      for_row(first, [&](int n, int e) { grads[n][e] = weights[n][e] * (grads[n][e] - mean); });
    }
  }
  template <class Visit>
  __device__ __forceinline__ static void for_scores(const Visit& visit) {
    for_row(0, visit);
    for_row(2, visit);
  }

 private:
  template <class Visit>
  __device__ __forceinline__ static void for_row(int first_element, const Visit& visit) {
    UNROLL
    for (int n = 0; n < kTokens / 8; ++n) {
      visit(n, first_element);
      visit(n, first_element + 1);
    }
  }
  // Each row of an accumulator is spread over four adjacent lanes.
  __device__ __forceinline__ static float sum_of_row(float part) {
    part += shuffle_xor(part, 1);
    return part + shuffle_xor(part, 2);
  }
  // sums += a times 16 rows of `b`. This lane's first pair along the summed axis is at row k.
  __device__ __forceinline__ void add_rows(Sums& sums, const kernels::Words4& a, const Vectors& b,
                                           int k) const {
    UNROLL
    for (int n = 0; n < Width / 8; ++n)
      mma(sums[n], a[0], a[1], a[2], a[3], b.column_pair(k, 8 * n + g_),
          b.column_pair(k + 8, 8 * n + g_));
  }

  const AttentionInputs& in_;
  int head_, count_;
  Shared& shared_;
  int thread_ = int(threadIdx.x);
  int first_row_ = thread_ / kWarpLanes * 16;
  int g_ = thread_ % kWarpLanes / 4;
  int t_ = thread_ % 4;
};

// The heads of one window get adjacent blocks, because they read the same cache lines.
template <class H>
__global__ __launch_bounds__(H::kThreads) void forward_kernel(
    const __grid_constant__ kernels::Attention k) {
  auto& shared = *reinterpret_cast<typename H::Shared*>(shared_memory());
  const int index = int(blockIdx.x) % k.in.heads;
  const H head(k.in, index, shared);
  head.gather(int(blockIdx.x) / k.in.heads);
  __syncthreads();
  typename H::Scores weights = {};
  head.softmax(weights);
  typename H::Sums sums = {};
  head.weighted_sum(sums, weights, shared.values);
  head.scatter(sums, 1, static_cast<Bf16*>(k.y) + k.in.in_result(0, index),
               k.in.heads * k.in.width);
}

// The grid is (head, part), and `score_grads` is [part, head, query, key].
template <class H>
__global__ __launch_bounds__(H::kThreads) void gradient_kernel(
    const __grid_constant__ kernels::AttentionGrad k, float* score_grads) {
  auto& shared = *reinterpret_cast<typename H::GradShared*>(shared_memory());
  const AttentionInputs& in = k.in;
  const int index = int(blockIdx.x);
  const int channels = in.heads * in.width;
  const H head(in, index, shared);
  const auto scatter = [&](const typename H::Sums& sums, float scale, AttentionInputs::Part part) {
    head.scatter(sums, scale, static_cast<Bf16*>(k.qkv_grad) + in.in_qkv(0, part, index),
                 3 * channels);
  };

  typename H::Scores totals = {};
  for (int window = int(blockIdx.y); window < in.windows.count(); window += int(gridDim.y)) {
    head.gather(window);
    head.gather(shared.dy, static_cast<const Bf16*>(k.dy) + in.in_result(0, index), channels);
    __syncthreads();
    typename H::Scores weights = {}, grads = {};
    typename H::Sums dv = {}, dq = {}, dk = {};
    head.softmax(weights);
    head.weighted_sum_transposed(dv, weights, shared.scores, shared.dy);
    scatter(dv, 1, AttentionInputs::kValues);

    head.dot_rows(grads, shared.dy, shared.values);
    H::softmax_backward(grads, weights);
    H::for_scores([&](int n, int e) { totals[n][e] += grads[n][e]; });
    head.weighted_sum(dq, grads, shared.keys);
    scatter(dq, in.scale, AttentionInputs::kQueries);
    __syncthreads();  // every warp is done with the weights in shared memory
    head.weighted_sum_transposed(dk, grads, shared.scores, shared.queries);
    scatter(dk, in.scale, AttentionInputs::kKeys);
    __syncthreads();  // every warp is done with this window's tiles
  }

  const int count = in.windows.tokens();
  float* own =
      score_grads + int64_t{blockIdx.y} * in.score_pitch() + int64_t{index} * count * count;
  H::for_scores([&](int n, int e) {
    const int key = head.column(n) + e % 2;
    if (head.row(e) < count && key < count) own[head.row(e) * count + key] = totals[n][e];
  });
}

inline bool supports(DType dtype, const AttentionInputs& in) {
  return dtype == DType::bf16 && in.windows.tokens() <= kMaxTokens && in.width <= kMaxWidth &&
         in.width % 2 == 0;
}

// Calls `use` with the smallest Head type that holds the window's tokens and channels.
void with_head(const AttentionInputs& in, const auto& use) {
  const auto with_warps = [&]<int Warps>(std::integral_constant<int, Warps>) {
    if (in.width <= 16) return use(std::type_identity<Head<Warps, 16>>());
    if (in.width <= 32) return use(std::type_identity<Head<Warps, 32>>());
    use(std::type_identity<Head<Warps, kMaxWidth>>());
  };
  if (in.windows.tokens() <= 48) return with_warps(std::integral_constant<int, 3>());
  with_warps(std::integral_constant<int, kMaxTokens / 16>());
}

inline void run(Skeletons& on, const kernels::Attention& k) {
  if (on.measuring()) return;
  with_head(k.in, [&]<class H>(std::type_identity<H>) {
    launch(forward_kernel<H>,
           {dim3(k.in.windows.count() * k.in.heads), H::kThreads, sizeof(typename H::Shared)},
           on.stream, k);
  });
}

inline void run(Skeletons& on, const kernels::AttentionGrad& k) {
  const int windows = k.in.windows.count();
  const int parts = ceil_div(windows, ceil_div(windows, kMaxParts));
  float* score_grads = on.scratch<float>(int64_t{parts} * k.in.score_pitch());
  with_head(k.in, [&]<class H>(std::type_identity<H>) {
    static_assert(sizeof(typename H::GradShared) <= 48 << 10, "more would have to be asked for");
    if (on.measuring()) return;
    launch(gradient_kernel<H>,
           {dim3(k.in.heads, parts), H::kThreads, sizeof(typename H::GradShared)}, on.stream, k,
           score_grads);
  });
  kernels::sum_table_grad(on, k, score_grads, parts);
}

}  // namespace ingot::cuda::attention

namespace ingot::cuda {

template <class K>
  requires std::same_as<K, kernels::Attention> || std::same_as<K, kernels::AttentionGrad>
Launch prepare_specialised(const Skeletons& on, const K& k) {
  if (!attention::supports(k.dtype, k.in)) return kernels::prepare_portable(on, k);
  return kernels::make_launch<Skeletons, K>(attention::run, on, k, "tensor cores");
}

}  // namespace ingot::cuda
