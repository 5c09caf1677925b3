// The kernels of CBAM: pooling over voxels or channels, and sigmoid gates for each channel or
// voxel.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/elementwise/activations.h"

namespace ingot::kernels {

// y = x + other, or y = x * sigmoid(other) for a gate. `other` has one row for each sample, except
// in `gate_voxels`, where it has one channel for each voxel.
struct Broadcast {
  static constexpr std::string_view name = "broadcast";
  enum class Kind : uint8_t { add_to_channels, gate_channels, gate_voxels };

  DType dtype;
  Kind kind;
  Extent extent;
  Rows y, x, other;
};

template <class T>
struct BroadcastWorker {
  using Kind = Broadcast::Kind;
  struct Loaded {
    Pack<T> x;
    float logit;
  };

  Column<T> y, x, logits;
  Float8 factor = Float8{} + 1, term{};

  HOST_DEVICE BroadcastWorker(const Broadcast& k, int sample, int channel)
      : y(k.y, channel),
        x(k.x, channel),
        logits(k.kind == Kind::gate_voxels ? k.other : Rows{}, 0) {
    if (logits) return;
    const Float8 own = Column<T>(k.other, channel).load(sample).widen();
    if (k.kind == Kind::add_to_channels) {
      term = own;
    } else {
      factor = logistic(own);
    }
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    return {x.load(row), logits ? float(*logits.at(row)) : 0};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    y.store(row, logits ? in.x.widen() / (1 + expf(-in.logit)) : in.x.widen() * factor + term);
  }
};

template <class T>
void run(auto& on, const Broadcast& k) {
  map_channels<BroadcastWorker<T>>(on, k, k.extent);
}

// The gradient of a gate's logits.
struct GateGrad {
  static constexpr std::string_view name = "gate_grad";
  DType dtype;
  bool of_voxels;
  Extent extent;
  Rows result, dy, x, logits;
};

HOST_DEVICE float logistic_slope(float x) {
  const float odds = expf(-fabsf(x));
  return odds / ((1 + odds) * (1 + odds));
}

template <class T>
struct ChannelGateGradWorker {
  static constexpr int kSums = 1;
  struct Loaded {
    Pack<T> dy, x;
  };
  Column<T> dy, x;

  HOST_DEVICE ChannelGateGradWorker(const GateGrad& k, int /*sample*/, int channel)
      : dy(k.dy, channel), x(k.x, channel) {}
  HOST_DEVICE Loaded load(int64_t row) const { return {dy.load(row), x.load(row)}; }
  HOST_DEVICE Terms<1> terms(const Loaded& in) const { return {{in.dy.widen() * in.x.widen()}}; }
  HOST_DEVICE static void finish(const GateGrad& k, int sample, int channel,
                                 const Totals<1>& totals) {
    *Column<T>(k.result, channel).at(sample) =
        T(float(totals[0]) * logistic_slope(float(*Column<T>(k.logits, channel).at(sample))));
  }
};

template <class T>
struct VoxelGateGradWorker : WorkerBase<GateGrad> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t row) const {
    Float8 products{};
    for (int c = 0; c < k.extent.channels; c += kChannelPack)
      products =
          products + Column<T>(k.dy, c).load(row).widen() * Column<T>(k.x, c).load(row).widen();
    float total = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) total += products[i];
    Float8 result{};
    result[0] = total * logistic_slope(float(*Column<T>(k.logits, 0).at(row)));
    Column<T>(k.result, 0).store(row, result);
  }
};

template <class T>
void run(auto& on, const GateGrad& k) {
  if (k.of_voxels) return map_planes<VoxelGateGradWorker<T>>(on, k, 1, k.extent.rows());
  reduce_channels<ChannelGateGradWorker<T>>(on, k, k.extent);
}

// Writes the maximum and the mean over each voxel's channels to `pooled`. Given `dx`, it runs
// backward, and `pooled` holds dy.
struct ChannelPool {
  static constexpr std::string_view name = "channel_pool";
  DType dtype;
  int64_t rows;
  int real_channels;
  Rows x, pooled;
  Rows dx = {};
};

template <class T>
struct ChannelPoolWorker : WorkerBase<ChannelPool> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t row) const {
    float largest = -INFINITY;
    float sum = 0;
    int peak = 0;
    for (int c = 0; c < k.real_channels; c += kChannelPack) {
      const Float8 values = Column<T>(k.x, c).load(row).widen();
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        sum += values[i];
        if (c + i >= k.real_channels || values[i] <= largest) continue;
        largest = values[i];
        peak = c + i;
      }
    }
    const Column<T> pooled(k.pooled, 0);
    if (!k.dx.data) return pooled.store(row, Float8{largest, sum / float(k.real_channels)});
    const Float8 dy = pooled.load(row).widen();
    for (int c = 0; c < k.real_channels; c += kChannelPack) {
      Float8 dx{};
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (c + i < k.real_channels)
          dx[i] = dy[1] / float(k.real_channels) + (c + i == peak ? dy[0] : 0);
      }
      Column<T>(k.dx, c).store(row, dx);
    }
  }
};

template <class T>
void run(auto& on, const ChannelPool& k) {
  map_planes<ChannelPoolWorker<T>>(on, k, 1, k.rows);
}

// Writes each channel's maximum over a sample's voxels to `peaks`. Given `dx`, it runs backward:
// `peaks` holds dy, which goes to the first voxel that has the maximum.
struct GlobalMaxPool {
  static constexpr std::string_view name = "global_max_pool";
  DType dtype;
  Extent extent;
  Rows x, peaks;
  Rows dx = {};
};

struct PackMaxima {
  std::array<float, kChannelPack> values;
  std::array<int, kChannelPack> voxels;

  HOST_DEVICE static PackMaxima at(const Float8& values, int voxel) {
    return {same_bits<std::array<float, kChannelPack>>(values),
            {voxel, voxel, voxel, voxel, voxel, voxel, voxel, voxel}};
  }
  HOST_DEVICE static PackMaxima identity() { return at(Float8{} - INFINITY, INT32_MAX); }
  HOST_DEVICE void merge(const PackMaxima& other) {
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (other.values[i] > values[i] ||
          (other.values[i] == values[i] && other.voxels[i] < voxels[i])) {
        values[i] = other.values[i];
        voxels[i] = other.voxels[i];
      }
    }
  }
};

struct GlobalMaxPoolPass : GlobalMaxPool {
  PackMaxima* found;  // for each pack of each sample
};

template <class T>
struct GlobalMaxPoolWorker {
  using Sum = PackMaxima;
  const GlobalMaxPoolPass& k;
  int plane, sample, channel;

  HOST_DEVICE GlobalMaxPoolWorker(const GlobalMaxPoolPass& kernel, int pack)
      : k(kernel),
        plane(pack),
        sample(pack * kChannelPack / k.extent.channels),
        channel(pack * kChannelPack % k.extent.channels) {}
  HOST_DEVICE Sum operator()(int64_t voxel) const {
    return Sum::at(Column<T>(k.x, channel).load(sample * k.extent.voxels + voxel).widen(),
                   int(voxel));
  }
  HOST_DEVICE void finish(const Sum& peaks) const {
    k.found[plane] = peaks;
    if (!k.dx.data) Column<T>(k.peaks, channel).store(sample, same_bits<Float8>(peaks.values));
  }
};

template <class T>
struct GlobalMaxPoolGradWorker {
  Column<T> dx;
  Float8 dy;
  std::array<int, kChannelPack> voxels;
  int64_t first_row;

  HOST_DEVICE GlobalMaxPoolGradWorker(const GlobalMaxPoolPass& k, int sample, int channel)
      : dx(k.dx, channel),
        dy(Column<T>(k.peaks, channel).load(sample).widen()),
        voxels(k.found[(sample * k.extent.channels + channel) / kChannelPack].voxels),
        first_row(sample * k.extent.voxels) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    Float8 values{};
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) values[i] = voxels[i] == row - first_row ? dy[i] : 0;
    return values;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const { dx.store(row, values); }
};

template <class T>
void run(auto& on, const GlobalMaxPool& k) {
  const int packs = k.extent.samples * k.extent.channels / kChannelPack;
  const GlobalMaxPoolPass pass{k, on.template scratch<PackMaxima>(packs)};
  reduce_planes<GlobalMaxPoolWorker<T>>(on, pass, packs, k.extent.voxels);
  if (k.dx.data) map_channels<GlobalMaxPoolGradWorker<T>>(on, pass, k.extent);
}

}  // namespace ingot::kernels
