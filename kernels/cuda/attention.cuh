// Window attention in bf16 on tensor cores, for windows of up to 64 tokens and heads up to 64 wide.
//
// A block gathers one head of one window from the volume into shared memory, with zeros for any
// tokens and channels that its tiles have to spare. Each warp takes 16 queries, whose scores never
// leave its registers: as a product's result they already lie as the next product's factor must.
//
// The gradient computes the scores again. Its sums over queries need them transposed, so there they
// pass through shared memory. A block takes many windows and adds up their scores' gradients in
// registers, which makes the table's gradient a short sum in a fixed order.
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
constexpr int kWidest = 64;
constexpr int kMaxEntries = 7 * 7 * 7;
constexpr int kMaxParts = 192;  // of each head; a constant, so that every card sums alike

// The padding spreads a fragment's rows over all banks.
template <int Rows, int Columns>
struct Tile {
  alignas(16) Bf16 at[Rows][Columns + 8];

  __device__ __forceinline__ uint32_t& across(int row, int column) {
    return reinterpret_cast<uint32_t&>(at[row][column]);
  }
  __device__ __forceinline__ uint32_t down(int row, int column) const {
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

  // The tiles are ready after the next barrier.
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
  // By pairs, since a head of 50 channels is aligned no better.
  __device__ __forceinline__ void gather(Vectors& tile, const Bf16* first, int pitch) const {
    UNROLL
    for (int round = 0; round < Width / 4; ++round) {
      const int i = round * kThreads + thread_;
      const int token = i / (Width / 2);
      const int channel = i % (Width / 2) * 2;
      tile.across(token, channel) =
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

  // The dot product of each of this warp's rows of `a` with each row of `b`.
  __device__ __forceinline__ void compare(Scores& scores, Vectors& a, Vectors& b) const {
    UNROLL
    for (int c = 0; c < Width; c += 16) {
      const int k = c + 2 * t_;
      const uint32_t a0 = a.across(row(0), k), a1 = a.across(row(2), k);
      const uint32_t a2 = a.across(row(0), k + 8), a3 = a.across(row(2), k + 8);
      UNROLL
      for (int n = 0; n < kTokens / 8; ++n)
        mma(scores[n], a0, a1, a2, a3, b.across(8 * n + g_, k), b.across(8 * n + g_, k + 8));
    }
  }
  // For each of this warp's queries, the rows of `b` weighted by its scores.
  __device__ __forceinline__ void mix(Sums& sums, const Scores& scores, const Vectors& b) const {
    UNROLL
    for (int n = 0; n < kTokens / 8; n += 2) {
      add_rows(sums,
               {pair_of(scores[n][0], scores[n][1]), pair_of(scores[n][2], scores[n][3]),
                pair_of(scores[n + 1][0], scores[n + 1][1]),
                pair_of(scores[n + 1][2], scores[n + 1][3])},
               b, column(n));
    }
  }
  // The same for this warp's keys, from the scores of all warps.
  __device__ __forceinline__ void mix_transposed(Sums& sums, const Scores& scores,
                                                 Tile<kTokens, kTokens>& all,
                                                 const Vectors& b) const {
    UNROLL
    for (int n = 0; n < kTokens / 8; ++n) {
      all.across(row(0), column(n)) = pair_of(scores[n][0], scores[n][1]);
      all.across(row(2), column(n)) = pair_of(scores[n][2], scores[n][3]);
    }
    __syncthreads();
    UNROLL
    for (int n = 0; n < kTokens / 8; n += 2) {
      const int k = column(n);
      add_rows(sums,
               {all.down(k, row(0)), all.down(k, row(2)), all.down(k + 8, row(0)),
                all.down(k + 8, row(2))},
               b, k);
    }
  }

  // The softmax of this warp's queries.
  __device__ __forceinline__ void weigh(Scores& scores) const {
    compare(scores, shared_.queries, shared_.keys);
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
      largest = fmaxf(largest, exchange(largest, 1));
      largest = fmaxf(largest, exchange(largest, 2));
      float total = 0;
      for_row(first, [&](int n, int e) {
        total += scores[n][e] = exp2f((scores[n][e] - largest) * 1.44269504F);
      });
      const float share = 1 / sum_of_row(total);
      for_row(first, [&](int n, int e) { scores[n][e] *= share; });
    }
  }
  // Turns the gradients of the weights into those of the scores.
  __device__ __forceinline__ static void through_softmax(Scores& grads, const Scores& weights) {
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
  // Four neighbouring lanes hold a row.
  __device__ __forceinline__ static float sum_of_row(float part) {
    part += exchange(part, 1);
    return part + exchange(part, 2);
  }
  // Of 16 rows of `b`, where this lane's pairs start at k.
  __device__ __forceinline__ void add_rows(Sums& sums, const kernels::Words4& a, const Vectors& b,
                                           int k) const {
    UNROLL
    for (int n = 0; n < Width / 8; ++n)
      mma(sums[n], a[0], a[1], a[2], a[3], b.down(k, 8 * n + g_), b.down(k + 8, 8 * n + g_));
  }

  const AttentionInputs& in_;
  int head_, count_;
  Shared& shared_;
  int thread_ = int(threadIdx.x);
  int first_row_ = thread_ / kWarpLanes * 16;
  int g_ = thread_ % kWarpLanes / 4;
  int t_ = thread_ % 4;
};

// A window's heads are neighbours in the grid, since they share cache lines.
template <class H>
__global__ __launch_bounds__(H::kThreads) void forward_kernel(
    const __grid_constant__ kernels::Attention k) {
  auto& shared = *reinterpret_cast<typename H::Shared*>(shared_memory());
  const int index = int(blockIdx.x) % k.in.heads;
  const H head(k.in, index, shared);
  head.gather(int(blockIdx.x) / k.in.heads);
  __syncthreads();
  typename H::Scores weights = {};
  head.weigh(weights);
  typename H::Sums sums = {};
  head.mix(sums, weights, shared.values);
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
    typename H::Sums of_values = {}, of_queries = {}, of_keys = {};
    head.weigh(weights);
    head.mix_transposed(of_values, weights, shared.scores, shared.dy);
    scatter(of_values, 1, AttentionInputs::kValues);

    head.compare(grads, shared.dy, shared.values);
    H::through_softmax(grads, weights);
    H::for_scores([&](int n, int e) { totals[n][e] += grads[n][e]; });
    head.mix(of_queries, grads, shared.keys);
    scatter(of_queries, in.scale, AttentionInputs::kQueries);
    __syncthreads();  // every warp is done with the weights in shared memory
    head.mix_transposed(of_keys, grads, shared.scores, shared.queries);
    scatter(of_keys, in.scale, AttentionInputs::kKeys);
    __syncthreads();  // and with this window
  }

  const int count = in.windows.tokens();
  float* own =
      score_grads + int64_t{blockIdx.y} * in.score_pitch() + int64_t{index} * count * count;
  H::for_scores([&](int n, int e) {
    const int key = head.column(n) + e % 2;
    if (head.row(e) < count && key < count) own[head.row(e) * count + key] = totals[n][e];
  });
}

inline bool serves(DType dtype, const AttentionInputs& in) {
  return dtype == DType::bf16 && in.windows.tokens() <= kMaxTokens && in.width <= kWidest &&
         in.width % 2 == 0;
}

// Calls `use` with the smallest Head that holds the problem.
void with_head(const AttentionInputs& in, const auto& use) {
  const auto with_warps = [&]<int Warps>(std::integral_constant<int, Warps>) {
    if (in.width <= 16) return use(std::type_identity<Head<Warps, 16>>());
    if (in.width <= 32) return use(std::type_identity<Head<Warps, 32>>());
    use(std::type_identity<Head<Warps, kWidest>>());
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
  if (!attention::serves(k.dtype, k.in)) return kernels::prepare_portable(on, k);
  return kernels::make_launch<Skeletons, K>(attention::run, on, k, "tensor cores");
}

}  // namespace ingot::cuda
