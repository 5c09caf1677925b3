#pragma once

#include "kernels/layout/rearrange.h"

namespace ingot::kernels {

template <class T>
struct CopyPacksWorker {
  Column<T> to, from;

  HOST_DEVICE CopyPacksWorker(const CopyChannels& k, int /*sample*/, int channel)
      : to(k.to, k.to_first + channel), from(k.from, k.from_first + channel) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return from.load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    *reinterpret_cast<Pack<T>*>(to.at(row)) = in;
  }
};

template <class T>
struct CopyScalarsWorker : WorkerBase<CopyChannels> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t row) const {
    T* to = Column<T>(k.to, k.to_first).at(row);
    const T* from = Column<T>(k.from, k.from_first).at(row);
    for (int i = 0; i < k.count; ++i) to[i] = from[i];
    for (int i = k.count; k.ends_row && (k.to_first + i) % kChannelPack != 0; ++i) to[i] = T(0.F);
  }
};

template <class T>
void run(auto& on, const CopyChannels& k) {
  if ((k.count | k.to_first | k.from_first) % kChannelPack == 0) {
    map_channels<CopyPacksWorker<T>>(on, k, Extent{1, k.rows, k.count});
  } else {
    map_planes<CopyScalarsWorker<T>>(on, k, 1, k.rows);
  }
}

template <class T>
struct ShiftElementsWorker : WorkerBase<ShiftElements> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const {
    static_cast<T*>(k.to)[i] =
        i >= k.first && i < k.end ? static_cast<const T*>(k.from)[i - k.shift] : T(0.F);
  }
};

template <class T>
void run(auto& on, const ShiftElements& k) {
  map_planes<ShiftElementsWorker<T>>(on, k, 1, k.count);
}

// Threads iterate over the coarse tensor, so each one keeps a fixed position within the block.
template <class T>
struct ShuffleBlocksWorker {
  const ShuffleBlocks& k;
  Column<T> coarse, fine;
  Index3 place;
  int64_t first_row;
  Float8 bias{};

  HOST_DEVICE ShuffleBlocksWorker(const ShuffleBlocks& kernel, int sample, int channel)
      : k(kernel),
        coarse(k.coarse, channel),
        fine(k.fine, channel % k.channels),
        place(unflatten(channel / k.channels, k.block)),
        first_row(sample * volume(k.coarse_size)) {
    if (k.bias) bias = load8(k.bias + channel % k.channels);
  }
  HOST_DEVICE int64_t fine_row(int64_t row) const {
    Index3 at = unflatten(row - first_row, k.coarse_size);
    Index3 size;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      at[a] = at[a] * k.block[a] + place[a];
      size[a] = k.coarse_size[a] * k.block[a];
    }
    return first_row * volume(k.block) + flatten(at, size);
  }
  HOST_DEVICE Pack<T> load(int64_t row) const {
    return load_pack(k.to_fine ? coarse.at(row) : fine.at(fine_row(row)));
  }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    store8(k.to_fine ? fine.at(fine_row(row)) : coarse.at(row), in.widen() + bias);
  }
};

template <class T>
void run(auto& on, const ShuffleBlocks& k) {
  const Extent extent{k.samples, volume(k.coarse_size), int(volume(k.block)) * k.channels};
  map_channels<ShuffleBlocksWorker<T>>(on, k, extent);
}

template <class T>
struct ToChannelsLastWorker : WorkerBase<ToChannelsLast> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE Float8 load(int64_t row) const {
    const int64_t voxels = volume(k.size);
    const int64_t voxel = row - sample * voxels;
    const float* source = k.planes + (int64_t{sample} * k.channels + channel) * voxels + voxel;
    Float8 values{};
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (channel + i < k.channels) values[i] = source[i * voxels];
    }
    return values;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const {
    Column<T>(k.y, channel).store(row, values);
  }
};

template <class T>
void run(auto& on, const ToChannelsLast& k) {
  const Extent extent{k.samples, volume(k.size), round_up(k.channels, kChannelPack)};
  map_channels<ToChannelsLastWorker<T>>(on, k, extent);
}

struct SubsampleLabelsWorker {
  const SubsampleLabels& k;
  int sample;
  Index3 reduced;

  HOST_DEVICE SubsampleLabelsWorker(const SubsampleLabels& kernel, int plane)
      : k(kernel), sample(plane), reduced(k.reduced()) {}
  HOST_DEVICE void operator()(int64_t voxel) const {
    Index3 at = unflatten(voxel, reduced);
    UNROLL
    for (int a = 0; a < 3; ++a) at[a] = at[a] * k.step[a] + k.step[a] / 2;
    k.to[sample * volume(reduced) + voxel] = k.from[sample * volume(k.size) + flatten(at, k.size)];
  }
};

template <class T>
void run(auto& on, const SubsampleLabels& k) {
  map_planes<SubsampleLabelsWorker>(on, k, k.samples, volume(k.reduced()));
}

}  // namespace ingot::kernels
