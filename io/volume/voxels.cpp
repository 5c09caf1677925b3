#include "io/volume/voxels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <queue>

#include "engine/error.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::formats {

void to_floats(const std::byte* raw, Scalar scalar, int64_t stride, std::span<float> to,
               double slope, double intercept) {
  const auto convert = [&]<class T>(T /*type*/) {
    const auto with_step = [=](auto step) {
      for (size_t i = 0; i < to.size(); ++i) {
        T value;
        std::memcpy(&value, raw + i * step * sizeof value, sizeof value);
        to[i] = float(double(value) * slope + intercept);
      }
    };
    // A stride of 1 is passed as a compile-time constant, so that its loop is vectorised.
    stride == 1 ? with_step(std::integral_constant<int, 1>()) : with_step(stride);
  };
  switch (scalar) {
    case Scalar::u8:
      return convert(uint8_t{});
    case Scalar::i8:
      return convert(int8_t{});
    case Scalar::u16:
      return convert(uint16_t{});
    case Scalar::i16:
      return convert(int16_t{});
    case Scalar::u32:
      return convert(uint32_t{});
    case Scalar::i32:
      return convert(int32_t{});
    case Scalar::u64:
      return convert(uint64_t{});
    case Scalar::i64:
      return convert(int64_t{});
    case Scalar::f32:
      return convert(float{});
    case Scalar::f64:
      return convert(double{});
  }
}

void set_dimensions(Volume& volume, std::span<const int64_t> dimensions, int64_t components) {
  double voxels = 1;
  auto channels = double(components);
  int channel_axes = components > 1 ? 1 : 0;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    (axis < 3 ? voxels : channels) *= double(dimensions[axis]);
    if (axis >= 3 && dimensions[axis] > 1) ++channel_axes;
  }
  const std::string claimed = fmt::format("{}", fmt::join(dimensions, "x"));
  if (dimensions.size() < 2 || std::ranges::min(dimensions) < 1 || components < 1 ||
      channel_axes > 1) {
    refuse("has the size {}, which is not a volume with channels. Export a 3D or 4D image",
           claimed);
  }
  if (voxels > double(kMaxVoxels) || channels > kMaxChannels) {
    refuse("has the size {}, past the limits of {} voxels and {} channels. Crop or split it",
           claimed, kMaxVoxels, kMaxChannels);
  }
  if (const double bytes = voxels * channels * sizeof(float);
      bytes > double(cpu::available_memory())) {
    refuse(InputError::Cause::memory,
           "has the size {}, which needs {} of memory, more than is free. Crop or split it",
           claimed, format_bytes(bytes));
  }
  volume.channels = int(channels);
  volume.header.rank = std::min(int(dimensions.size()), 3);
  for (int axis = 0; axis < volume.header.rank; ++axis)
    volume.header.geometry.size[2 - axis] = int(dimensions[axis]);
}

void clear_surrounding_nan(Volume& volume) {
  const Index3& size = volume.geometry().size;
  const int64_t count = ingot::volume(size);
  for (int64_t first = 0; first < std::ssize(volume.voxels); first += count) {
    const std::span<float> values = std::span(volume.voxels).subspan(first, count);
    if (std::ranges::all_of(values, [](float value) { return std::isnan(value); })) continue;
    std::queue<Index3> reached;
    const auto reach = [&](const Index3& at) {
      if (!contains(size, at) || !std::isnan(values[flatten(at, size)])) return;
      values[flatten(at, size)] = 0;
      reached.push(at);
    };
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isnan(values[i])) continue;
      const Index3 start = unflatten(i, size);
      // Every voxel of a single slice lies on its faces, which are no border of the picture.
      for (int a = 0; a < 3; ++a) {
        if (size[a] > 1 && (start[a] == 0 || start[a] == size[a] - 1)) reach(start);
      }
      for (; !reached.empty(); reached.pop()) {
        for (int side = 0; side < 6; ++side) {
          Index3 next = reached.front();
          next[side / 2] += side % 2 * 2 - 1;
          reach(next);
        }
      }
    }
  }
}

void check_values(const Volume& volume) {
  const Geometry& geometry = volume.geometry();
  const auto usable = [](double spacing) { return std::isfinite(spacing) && spacing > 0; };
  const Vector3 far = geometry.to_world({1, 1, 1});
  if (!std::ranges::all_of(geometry.spacing, usable) || !std::isfinite(far[0] + far[1] + far[2]) ||
      geometry.skew_degrees() > 80) {
    refuse("has an impossible geometry: {}. Export it again", geometry.text());
  }
  const auto bad = std::ranges::count_if(volume.voxels, [](float v) { return !std::isfinite(v); });
  if (bad > 0)
    refuse("{} of its voxels are NaN or infinite as float32. Replace them, with 0 for example",
           bad);
}

}  // namespace ingot::formats
