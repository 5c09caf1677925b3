// Eight neighbouring channels: the unit in which kernels load, compute and store. That is one
// 128-bit access in bf16 on a GPU, and one AVX register on a CPU.
#pragma once

#include "kernels/core/dtype.h"

namespace ingot::kernels {

// Channels are stored in whole packs. The lanes past the last real channel always hold zero.
constexpr int kChannelPack = 8;

#ifdef INGOT_CUDA_SOURCE
// The tag keeps apart the functions that return either Float8, where tests link both.
struct __attribute__((abi_tag("lanes"))) Float8 {
  float lanes[kChannelPack];
  HOST_DEVICE float& operator[](int i) { return lanes[i]; }
  HOST_DEVICE float operator[](int i) const { return lanes[i]; }
};

#define INGOT_LANEWISE(op)                                      \
  HOST_DEVICE Float8 operator op(Float8 a, const Float8& b) {   \
    UNROLL                                                      \
    for (int i = 0; i < kChannelPack; ++i) a[i] = a[i] op b[i]; \
    return a;                                                   \
  }                                                             \
  HOST_DEVICE Float8 operator op(Float8 a, float b) {           \
    UNROLL                                                      \
    for (int i = 0; i < kChannelPack; ++i) a[i] = a[i] op b;    \
    return a;                                                   \
  }
INGOT_LANEWISE(+)
INGOT_LANEWISE(-)
INGOT_LANEWISE(*)
INGOT_LANEWISE(/)
#undef INGOT_LANEWISE

HOST_DEVICE Float8 where_positive(const Float8& test, Float8 yes, const Float8& no) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) yes[i] = test[i] > 0 ? yes[i] : no[i];
  return yes;
}

#else

// Host compilers vectorise their own vector type reliably, which they do not for loops over lanes.
using Float8 = float __attribute__((vector_size(sizeof(float) * kChannelPack)));

inline Float8 where_positive(Float8 test, Float8 yes, Float8 no) { return test > 0 ? yes : no; }

#endif

// Eight channels as they lie in memory. A thread holds several of these while their loads are in
// flight, and widens each only when it needs it.
template <class T>
struct Pack;

template <>
struct alignas(16) Pack<float> {
  float lanes[kChannelPack];

  HOST_DEVICE static Pack narrow(const Float8& values) { return same_bits<Pack>(values); }
  HOST_DEVICE Float8 widen() const { return same_bits<Float8>(*this); }
};

template <>
struct alignas(16) Pack<Bf16> {
  uint32_t pairs[kChannelPack / 2];

  HOST_DEVICE static Pack narrow(const Float8& values) {
    Pack pack;
    UNROLL
    for (int i = 0; i < kChannelPack; i += 2) pack.pairs[i / 2] = pair_of(values[i], values[i + 1]);
    return pack;
  }
  HOST_DEVICE Float8 widen() const {
    Float8 values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) values[i] = unpair(pairs[i / 2], i % 2);
    return values;
  }
};

template <class T>
HOST_DEVICE Pack<T> load_pack(const T* from) {
#ifdef INGOT_CUDA_SOURCE
  return *reinterpret_cast<const Pack<T>*>(from);
#else
  Pack<T> pack;  // GCC copies a struct in halves, and then stalls when it reads them as one vector.
  typedef char Bytes __attribute__((vector_size(sizeof pack), aligned(16), may_alias));
  *reinterpret_cast<Bytes*>(&pack) = *reinterpret_cast<const Bytes*>(from);
  return pack;
#endif
}

template <class T>
HOST_DEVICE Float8 load8(const T* from) {
  return load_pack(from).widen();
}

template <class T>
HOST_DEVICE void store8(T* to, const Float8& values) {
  *reinterpret_cast<Pack<T>*>(to) = Pack<T>::narrow(values);
}

// The first, on a tie.
template <class T>
HOST_DEVICE int index_of_largest(const T* values, int count) {
  int best = 0;
  for (int i = 1; i < count; ++i) {
    if (float(values[i]) > float(values[best])) best = i;
  }
  return best;
}

// A channels-last tensor, or some of its channels: one row for each voxel.
struct Rows {
  void* data = nullptr;
  int pitch = 0;  // elements from one row to the next
};

// One pack of every row.
template <class T>
class Column {
 public:
  HOST_DEVICE Column(const Rows& rows, int channel)
      : first_(rows.data ? static_cast<T*>(rows.data) + channel : nullptr), pitch_(rows.pitch) {}

  HOST_DEVICE explicit operator bool() const { return first_ != nullptr; }
  HOST_DEVICE T* at(int64_t row) const { return first_ + row * pitch_; }
  HOST_DEVICE Pack<T> load(int64_t row) const { return load_pack(at(row)); }
  HOST_DEVICE void store(int64_t row, const Float8& values) const { store8(at(row), values); }

 private:
  T* first_;
  int pitch_;
};

}  // namespace ingot::kernels
