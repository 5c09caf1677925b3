#pragma once

#include "kernels/augment/whole_volume.h"

namespace ingot::kernels {

struct MakeKeyWorker : WorkerBase<MakeKey> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t /*item*/) const { *k.key = {k.seed, *k.step, k.sample}; }
};

template <class T>
void run(auto& on, const MakeKey& k) {
  map_planes<MakeKeyWorker>(on, k, 1, 1);
}

struct SampleAffineWorker : WorkerBase<SampleAffine> {
  using WorkerBase::WorkerBase;

  // The image is scaled, rotated and then mirrored. The matrix is the inverse map, so it undoes
  // those in reverse order.
  HOST_DEVICE void operator()(int64_t /*item*/) const {
    Random random = k.key->stream(Use::affine);
    Matrix3 matrix{};
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const bool drawn = random.chance(k.params.mirror_probability);
      matrix[a][a] = drawn && (k.params.mirror_axes >> a & 1U) != 0 ? -1 : 1;
    }
    UNROLL
    for (int a = 0; a < 3; ++a) {
      rotate(matrix, a, random.uniform(-k.params.largest_angle, k.params.largest_angle));
    }
    UNROLL
    for (Point3& row : matrix) {
      const float scale = random.uniform(k.params.smallest_scale, k.params.largest_scale);
      row = {row[0] / scale, row[1] / scale, row[2] / scale};
    }
    *k.matrix = matrix;
  }
};

template <class T>
void run(auto& on, const SampleAffine& k) {
  map_planes<SampleAffineWorker>(on, k, 1, 1);
}

template <class Voxel>
struct ResampleWorker {
  const Resample<Voxel>& k;
  Matrix3 matrix;

  HOST_DEVICE ResampleWorker(const Resample<Voxel>& kernel, int /*plane*/)
      : k(kernel), matrix(*k.matrix) {}
  HOST_DEVICE Voxel value_at(const Point3& point) const {
    const Index3 nearest{int(floorf(point[0] + 0.5F)), int(floorf(point[1] + 0.5F)),
                         int(floorf(point[2] + 0.5F))};
    if (!contains(k.size, nearest)) return k.outside;
    if constexpr (std::is_integral_v<Voxel>) {
      return k.from[flatten(nearest, k.size)];
    } else {
      const Neighbours around(point);
      float sum = 0;
      UNROLL
      for (int corner = 0; corner < Neighbours::kCount; ++corner) {
        Index3 at = around.at(corner);
        UNROLL
        for (int a = 0; a < 3; ++a) at[a] = std::min(std::max(at[a], 0), k.size[a] - 1);
        sum += around.weight(corner) * k.from[flatten(at, k.size)];
      }
      return sum;
    }
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    k.to[voxel] = value_at(about_centres(matrix, unflatten(voxel, k.size), k.size, k.size));
  }
};

template <class T, class Voxel>
void run(auto& on, const Resample<Voxel>& k) {
  map_planes<ResampleWorker<Voxel>>(on, k, 1, volume(k.size));
}

struct StandardisePass : Standardise {
  std::array<float, 2>* mean_and_stddev;
};

struct PositiveMomentsWorker {
  using Sum = DoubleSums<3>;
  const StandardisePass& k;
  int plane;

  HOST_DEVICE PositiveMomentsWorker(const StandardisePass& pass, int index)
      : k(pass), plane(index) {}
  HOST_DEVICE Sum operator()(int64_t voxel) const {
    const double value = k.from[plane * k.voxels + voxel];
    return value > 0 ? Sum{{1, value, value * value}} : Sum::identity();
  }
  HOST_DEVICE void finish(const Sum& total) const {
    const auto [count, sum, squares] = total.of;
    const double mean = count > 0 ? sum / count : 0;
    const double squared_error = squares - sum * mean;
    const bool varies = count > 1 && squared_error > 1e-13 * squares;  // less is rounding error
    k.mean_and_stddev[plane] = {float(mean), varies ? float(sqrt(squared_error / (count - 1))) : 1};
  }
};

struct StandardiseWorker {
  float* to;
  const float* from;
  std::array<float, 2> moments;

  HOST_DEVICE StandardiseWorker(const StandardisePass& k, int plane)
      : to(k.to + plane * k.voxels),
        from(k.from + plane * k.voxels),
        moments(k.mean_and_stddev[plane]) {}
  HOST_DEVICE void operator()(int64_t voxel) const {
    to[voxel] = (from[voxel] - moments[0]) / moments[1];
  }
};

template <class T>
void run(auto& on, const Standardise& k) {
  const StandardisePass pass{k, on.template scratch<std::array<float, 2>>(k.planes)};
  reduce_planes<PositiveMomentsWorker>(on, pass, k.planes, k.voxels);
  map_planes<StandardiseWorker>(on, pass, k.planes, k.voxels);
}

}  // namespace ingot::kernels
