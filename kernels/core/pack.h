// A pack is eight consecutive channels, the unit in which kernels load, compute and store. That is
// one 128-bit access in bf16 on a GPU, and one AVX register on a CPU.
#pragma once

#include "kernels/core/dtype.h"

namespace ingot::kernels {

// Channel counts are padded to a multiple of this. The padding channels always hold zero.
constexpr int kChannelPack = 8;

#ifdef INGOT_CUDA_SOURCE
// The tests link both definitions of Float8. The ABI tag gives the functions that return this one
// different symbols.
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

// Host compilers vectorise their own vector type reliably, but not loops over an array.
using Float8 = float __attribute__((vector_size(sizeof(float) * kChannelPack)));

inline Float8 where_positive(Float8 test, Float8 yes, Float8 no) { return test > 0 ? yes : no; }

#endif

// A pack in its storage type. A thread holds several while their loads are in flight, and widens
// each to float only when it needs it.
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

// Returns the arg-max, which is the first index on a tie.
template <class T>
HOST_DEVICE int index_of_largest(const T* values, int count) {
  int best = 0;
  for (int i = 1; i < count; ++i) {
    if (float(values[i]) > float(values[best])) best = i;
  }
  return best;
}

// A view of a channels-last tensor, or of some of its channels, with one row for each voxel.
struct Rows {
  void* data = nullptr;
  int pitch = 0;  // elements from one row to the next
};

// A view of the same pack of channels in every row. It is false if `rows` is null.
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
