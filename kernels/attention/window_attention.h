// Swin's attention within shifted windows of a volume. Each window is addressed as a list of rows,
// so no tensor is rolled, partitioned or merged.
//
// These workers serve a GPU in float32 and for unusual window shapes, and keep the attention
// weights in scratch memory. Otherwise cuda/attention.cuh or cpu/window_attention.cpp runs instead.
#pragma once

#include <algorithm>

#include "kernels/elementwise/elementwise_workers.h"

namespace ingot::kernels {

// Windows tile a grid whose position u holds the voxel (u + shift) mod size.
struct Windows {
  struct Token {
    int row;
    int16_t offset;   // query.offset - key.offset + centre() indexes the bias table
    int16_t wrapped;  // a bit for each axis along which the shift wrapped it around
  };
  static constexpr int kMaxTokens = 512;
  static constexpr float kMasked = -100;  // added to the score of tokens that the shift parted

  int samples;
  Index3 size, window, shift;

  HOST_DEVICE int tokens() const { return int(volume(window)); }
  HOST_DEVICE Index3 grid() const {
    return {size[0] / window[0], size[1] / window[1], size[2] / window[2]};
  }
  HOST_DEVICE int count() const { return samples * int(volume(grid())); }
  // The relative position bias table has an entry for each displacement within a window.
  HOST_DEVICE Index3 spans() const {
    return {2 * window[0] - 1, 2 * window[1] - 1, 2 * window[2] - 1};
  }
  HOST_DEVICE int entries() const { return int(volume(spans())); }
  HOST_DEVICE int centre() const { return entries() / 2; }

  HOST_DEVICE Token token(int which_window, int index) const {
    const int each = int(volume(grid()));
    const Index3 corner = unflatten(which_window % each, grid());
    const Index3 within = unflatten(index, window);
    Index3 voxel;
    int wrapped = 0;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      voxel[a] = corner[a] * window[a] + within[a] + shift[a];
      if (voxel[a] < size[a]) continue;
      voxel[a] -= size[a];
      wrapped |= 1 << a;
    }
    return {int(which_window / each * volume(size) + flatten(voxel, size)),
            int16_t(flatten(within, spans())), int16_t(wrapped)};
  }
  HOST_DEVICE static float mask(const Token& query, const Token& key) {
    return query.wrapped == key.wrapped ? 0.F : kMasked;
  }
};

// All tensors are dense. A row of `qkv` is [3, heads, width], and a row of the result is [heads,
// width].
struct AttentionInputs {
  enum Part : uint8_t { kQueries, kKeys, kValues };

  Windows windows;
  int heads;
  int width;
  float scale;
  const void* qkv;
  const float* table;  // relative position bias, [entries, heads]

  HOST_DEVICE int64_t in_qkv(int row, Part part, int head) const {
    return ((int64_t{row} * 3 + part) * heads + head) * width;
  }
  HOST_DEVICE int64_t in_result(int row, int head) const {
    return (int64_t{row} * heads + head) * width;
  }
  // The padded number of floats in one window's scores, [heads, queries, keys].
  HOST_DEVICE int score_pitch() const {
    return round_up(heads * windows.tokens() * windows.tokens(), kChannelPack);
  }
};

struct Attention {
  static constexpr std::string_view name = "attention";
  DType dtype;
  AttentionInputs in;
  void* y;
};

struct AttentionGrad {
  static constexpr std::string_view name = "attention_grad";
  DType dtype;
  AttentionInputs in;
  const void* dy;
  void* qkv_grad;
  float* table_grad;  // may be null
};

struct AttentionPass {
  AttentionInputs in;
  void* result;
  const void* dy;
  Windows::Token* tokens;
  float* weights;
  float* score_grads;

  int64_t items() const { return int64_t{in.windows.count()} * in.heads * in.windows.tokens(); }
};

struct ListTokensWorker : WorkerBase<AttentionPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const {
    const int each = k.in.windows.tokens();
    k.tokens[i] = k.in.windows.token(int(i) / each, int(i) % each);
  }
};

// One work item: a token of a window, in one head.
template <class T>
struct TokenHead {
  using Part = AttentionInputs::Part;

  const AttentionInputs& in;
  int count, head, index;
  const Windows::Token* tokens;  // of its window
  int64_t first_score;           // of its window and head

  HOST_DEVICE TokenHead(const AttentionPass& k, int64_t item)
      : in(k.in),
        count(in.windows.tokens()),
        head(int(item / count % in.heads)),
        index(int(item % count)) {
    const int64_t window = item / count / in.heads;
    tokens = k.tokens + window * count;
    first_score = window * in.score_pitch() + int64_t{head} * count * count;
  }

  HOST_DEVICE int64_t in_qkv(int token, Part part) const {
    return in.in_qkv(tokens[token].row, part, head);
  }
  HOST_DEVICE int64_t in_result(int token) const { return in.in_result(tokens[token].row, head); }
  HOST_DEVICE const T* vector(int token, Part part) const {
    return static_cast<const T*>(in.qkv) + in_qkv(token, part);
  }

  // Loads up to eight channels one by one, because a head need not be aligned to packs.
  HOST_DEVICE Float8 load_channels(const T* vector, int first) const {
    float values[kChannelPack] = {};
    if (first + kChannelPack <= in.width) {
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) values[i] = float(vector[first + i]);
    } else {
      for (int i = 0; first + i < in.width; ++i) values[i] = float(vector[first + i]);
    }
    return same_bits<Float8>(values);
  }
  HOST_DEVICE float dot(const T* a, const T* b) const {
    Float8 s{};
    for (int c = 0; c < in.width; c += kChannelPack)
      s = s + load_channels(a, c) * load_channels(b, c);
    return ((s[0] + s[4]) + (s[1] + s[5])) + ((s[2] + s[6]) + (s[3] + s[7]));
  }
  // to = scale * the sum over the window of factors[token * stride] * source(token).
  template <class Source>
  HOST_DEVICE void mix(T* to, float scale, const float* factors, int64_t stride,
                       const Source& source) const {
    for (int c = 0; c < in.width; c += kChannelPack) {
      Float8 sums{};
      for (int token = 0; token < count; ++token)
        sums = sums + load_channels(source(token), c) * factors[token * stride];
      for (int i = 0; i < kChannelPack && c + i < in.width; ++i) to[c + i] = T(sums[i] * scale);
    }
  }

  // Writes this query's attention weights, the softmax of its scores over the keys.
  HOST_DEVICE void weigh(float* weights) const {
    const Windows::Token query = tokens[index];
    const int entry = query.offset + in.windows.centre();
    float largest = -INFINITY;
    for (int key = 0; key < count; ++key) {
      weights[key] = dot(vector(index, Part::kQueries), vector(key, Part::kKeys)) * in.scale +
                     in.table[(entry - tokens[key].offset) * in.heads + head] +
                     Windows::mask(query, tokens[key]);
      largest = std::max(largest, weights[key]);
    }
    float total = 0;
    for (int key = 0; key < count; ++key) {
      const float gap = weights[key] - largest;
      total += weights[key] = gap < -60 ? 0 : expf(gap);  // the mask would leave slow subnormals
    }
    for (int key = 0; key < count; ++key) weights[key] /= total;
  }
};

template <class T>
struct AttendWorker : WorkerBase<AttentionPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t item) const {
    const TokenHead<T> me(k, item);
    float* weights = k.weights + me.first_score + me.index * me.count;
    me.weigh(weights);
    me.mix(static_cast<T*>(k.result) + me.in_result(me.index), 1, weights, 1,
           [&](int key) { return me.vector(key, AttentionInputs::kValues); });
  }
};

template <class T>
struct QueryGradWorker : WorkerBase<AttentionPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t item) const {
    const TokenHead<T> me(k, item);
    float* weights = k.weights + me.first_score + me.index * me.count;
    float* grads = k.score_grads + me.first_score + me.index * me.count;
    me.weigh(weights);
    const T* dy = static_cast<const T*>(k.dy) + me.in_result(me.index);
    float mean = 0;
    for (int key = 0; key < me.count; ++key) {
      grads[key] = me.dot(dy, me.vector(key, AttentionInputs::kValues));
      mean += weights[key] * grads[key];
    }
    for (int key = 0; key < me.count; ++key) grads[key] = weights[key] * (grads[key] - mean);
    me.mix(static_cast<T*>(k.result) + me.in_qkv(me.index, AttentionInputs::kQueries), k.in.scale,
           grads, 1, [&](int key) { return me.vector(key, AttentionInputs::kKeys); });
  }
};

template <class T>
struct KeyGradWorker : WorkerBase<AttentionPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t item) const {
    const TokenHead<T> me(k, item);
    const int64_t column = me.first_score + me.index;
    T* result = static_cast<T*>(k.result);
    me.mix(result + me.in_qkv(me.index, AttentionInputs::kKeys), k.in.scale, k.score_grads + column,
           me.count, [&](int query) { return me.vector(query, AttentionInputs::kQueries); });
    me.mix(result + me.in_qkv(me.index, AttentionInputs::kValues), 1, k.weights + column, me.count,
           [&](int query) { return static_cast<const T*>(k.dy) + me.in_result(query); });
  }
};

struct TableGradPass : AttentionGrad {
  float* pair_sums;  // [heads, queries, keys]
};

struct TableGradWorker : WorkerBase<TableGradPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const {
    const Windows& windows = k.in.windows;
    const int count = windows.tokens();
    const Index3 entry = unflatten(int(i) / k.in.heads, windows.spans());
    const float* sums = k.pair_sums + int64_t{int(i) % k.in.heads} * count * count;
    float total = 0;
    for (int query = 0; query < count; ++query) {
      Index3 key = unflatten(query, windows.window);
      UNROLL
      for (int a = 0; a < 3; ++a) key[a] += windows.window[a] - 1 - entry[a];
      if (contains(windows.window, key))
        total += sums[int64_t{query} * count + flatten(key, windows.window)];
    }
    k.table_grad[i] = total;
  }
};

// Computes the bias table's gradient from the scores' gradients. These come as `parts` blocks, each
// of which is one window or a sum of windows.
void sum_table_grad(auto& on, const AttentionGrad& k, float* score_grads, int parts) {
  if (!k.table_grad) return;
  const int pitch = k.in.score_pitch();
  const TableGradPass pass{k, on.template scratch<float>(pitch)};
  run<float>(on, ChannelSum{DType::f32, parts, pitch, pass.pair_sums, {score_grads, pitch}});
  map_planes<TableGradWorker>(on, pass, 1, int64_t{k.in.windows.entries()} * k.in.heads);
}

AttentionPass list_tokens(auto& on, const AttentionInputs& in, void* result, const void* dy) {
  const int64_t rows = int64_t{in.windows.count()} * in.windows.tokens();
  const int64_t scores = int64_t{in.windows.count()} * in.score_pitch();
  const AttentionPass pass{in,
                           result,
                           dy,
                           on.template scratch<Windows::Token>(rows),
                           on.template scratch<float>(scores),
                           on.template scratch<float>(dy ? scores : 0)};
  map_planes<ListTokensWorker>(on, pass, 1, rows);
  return pass;
}

template <class T>
void run(auto& on, const Attention& k) {
  const AttentionPass pass = list_tokens(on, k.in, k.y, nullptr);
  map_planes<AttendWorker<T>>(on, pass, 1, pass.items());
}

template <class T>
void run(auto& on, const AttentionGrad& k) {
  const AttentionPass pass = list_tokens(on, k.in, k.qkv_grad, k.dy);
  map_planes<QueryGradWorker<T>>(on, pass, 1, pass.items());
  map_planes<KeyGradWorker<T>>(on, pass, 1, pass.items());
  sum_table_grad(on, k, pass.score_grads, k.in.windows.count());
}

}  // namespace ingot::kernels
