// Head splitting and softmax for attention over a whole image. Its matrix products run as
// convolutions.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/elementwise/activations.h"

namespace ingot::kernels {

// Converts between `rows`, whose channels hold all heads, and dense `matrices` of shape [heads,
// samples, padded_tokens, width]. The padding tokens are zero.
struct Heads {
  static constexpr std::string_view name = "heads";
  DType dtype;
  bool splits;  // from `rows` to `matrices`; otherwise the reverse
  int samples, tokens, padded_tokens;
  int heads, width;
  void* matrices;
  Rows rows;
};

template <class T>
struct HeadsWorker {
  const Heads& k;
  int64_t first_row;
  Column<T> rows;
  T* matrix;
  int64_t skipped;  // padding tokens in earlier samples

  HOST_DEVICE HeadsWorker(const Heads& kernel, int sample, int channel)
      : k(kernel),
        first_row(int64_t{sample} * k.padded_tokens),
        rows(k.rows, channel),
        matrix(static_cast<T*>(k.matrices) +
               int64_t{channel / k.width} * k.samples * k.padded_tokens * k.width +
               channel % k.width),
        skipped(int64_t{sample} * (k.padded_tokens - k.tokens)) {}
  HOST_DEVICE bool is_real(int64_t row) const { return row - first_row < k.tokens; }
  HOST_DEVICE Pack<T> load(int64_t row) const {
    if (!is_real(row)) return {};
    return k.splits ? rows.load(row - skipped) : load_pack(matrix + row * k.width);
  }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    if (k.splits) {
      store8(matrix + row * k.width, in.widen());
    } else if (is_real(row)) {
      rows.store(row - skipped, in.widen());
    }
  }
};

template <class T>
void run(auto& on, const Heads& k) {
  map_channels<HeadsWorker<T>>(on, k, Extent{k.samples, k.padded_tokens, k.heads * k.width});
}

// An in-place softmax of `scale` times the first `tokens` scores of each row. Given the forward
// result in `weights`, it runs backward: `scores` holds dy, and receives the scores' gradient.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  DType dtype;
  int rows, tokens, padded_tokens;
  float scale;
  void* scores;
  const void* weights = nullptr;
};

// One thread block handles each row, which stays in the cache between the phases.
template <class T>
struct SoftmaxWorker {
  static constexpr int kThreads = 32;
  static constexpr int kPhases = 3;
  struct Shared {
    float largest[kThreads], sums[kThreads];
  };

  const Softmax& k;
  T* scores;
  const T* weights;
  int busy;  // the number of threads that have a pack

  HOST_DEVICE SoftmaxWorker(const Softmax& kernel, int row)
      : k(kernel),
        scores(static_cast<T*>(k.scores) + int64_t{row} * k.padded_tokens),
        weights(k.weights ? static_cast<const T*>(k.weights) + int64_t{row} * k.padded_tokens
                          : nullptr),
        busy(std::min(k.padded_tokens / kChannelPack, int{kThreads})) {}

  HOST_DEVICE Float8 exponentials(int first, float largest) const {
    Float8 result = exp_of_negative((load8(scores + first) - largest) * k.scale);
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) result[i] = first + i < k.tokens ? result[i] : 0;
    return result;
  }
  HOST_DEVICE float largest_from(int start) const {
    float largest = -INFINITY;
    for (int first = start; first < k.tokens; first += kThreads * kChannelPack) {
      const Float8 values = load8(scores + first);
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (first + i < k.tokens) largest = std::max(largest, float{values[i]});
      }
    }
    return largest;
  }
  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    if (thread >= busy) return;
    const int start = thread * kChannelPack;
    if (phase == 0) {
      shared.largest[thread] = weights ? 0 : largest_from(start);
      return;
    }
    float largest = -INFINITY;
    float total = 0;
    for (int other = 0; other < busy; ++other) {
      largest = std::max(largest, shared.largest[other]);
      if (phase == 2) total += shared.sums[other];
    }
    for (int first = start; first < k.padded_tokens; first += kThreads * kChannelPack) {
      const Float8 own = weights ? load8(weights + first) : exponentials(first, largest);
      if (phase == 2) {
        store8(scores + first,
               weights ? own * (load8(scores + first) - total) * k.scale : own * (1 / total));
        continue;
      }
      const Float8 terms = weights ? own * load8(scores + first) : own;
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) total += terms[i];
    }
    if (phase == 1) shared.sums[thread] = total;
  }
};

template <class T>
void run(auto& on, const Softmax& k) {
  map_blocks<SoftmaxWorker<T>>(on, k, k.rows);
}

}  // namespace ingot::kernels
