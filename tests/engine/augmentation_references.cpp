// Augmentation step by step, with each intermediate volume really made.
#include "tests/engine/references.h"

namespace ingot::test::reference {
namespace {

using kernels::Random;
using kernels::Use;
using Point = std::array<double, 3>;

struct Plane {
  Index3 size;
  std::vector<double> values;

  Plane(const Index3& sizes, const std::function<double(Index3)>& formula) : size(sizes) {
    for (int d = 0; d < size[0]; ++d) {
      for (int h = 0; h < size[1]; ++h) {
        for (int w = 0; w < size[2]; ++w) values.push_back(formula({d, h, w}));
      }
    }
  }
  double at(const Index3& i, double outside = 0) const {
    return contains(size, i) ? values[flatten(i, size)] : outside;
  }
  Plane mapped(const std::function<double(double)>& f) const {
    return {size, [&](Index3 i) { return f(at(i)); }};
  }

  double linear(const Point& point, double outside = 0) const {
    double sum = 0;
    for (int corner = 0; corner < 8; ++corner) {
      Index3 i;
      double weight = 1;
      for (int a = 0; a < 3; ++a) {
        i[a] = int(std::floor(point[a])) + (corner >> a & 1);
        weight *= 1 - std::abs(point[a] - i[a]);
      }
      sum += weight * at(i, outside);
    }
    return sum;
  }
  double mean() const {
    return std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
  }
  double stddev() const {
    return std::sqrt(mapped([m = mean()](double v) { return (v - m) * (v - m); }).mean());
  }
};

Plane crop_of(const Tensor& stored, int64_t first, const kernels::Patch& patch, const Index3& crop,
              double outside) {
  const Plane whole(patch.source.size, [&](Index3 i) {
    return stored.values[first + flatten(i, patch.source.size)].value();
  });
  return {crop, [&](Index3 i) {
            return whole.at({i[0] + patch.start[0], i[1] + patch.start[1], i[2] + patch.start[2]},
                            outside);
          }};
}

Point source_point(const kernels::Patch& patch, const kernels::PatchParams& params,
                   std::span<const int64_t> voxel) {
  Point j;
  for (int a = 0; a < 3; ++a)
    j[a] = double((patch.mirror_axes >> a & 1U) != 0 ? params.size[a] - 1 - voxel[a] : voxel[a]);
  Point point;
  for (int a = 0; a < 3; ++a) {
    point[a] = patch.warped ? (params.crop[a] - 1) / 2.0
                            : j[a] + std::floor((params.crop[a] - params.size[a]) / 2.0);
    for (int b = 0; b < 3 && patch.warped; ++b)
      point[a] += patch.transform[a][b] * (j[b] - (params.size[b] - 1) / 2.0);
  }
  return point;
}

Plane blur(Plane plane, Random& random) {
  for (int axis = 0; axis < 3; ++axis) {
    const double sigma = random.uniform(0.5F, 1);
    const int length = 2 * int(std::lround((6 * sigma + 0.5 - 1) / 2)) + 1;
    const int period = std::max(2 * plane.size[axis] - 2, 1);
    plane = Plane(plane.size, [&](Index3 i) {
      double sum = 0;
      double weights = 0;
      for (int d = -length / 2, centre = i[axis]; d <= length / 2; ++d) {
        const int folded = std::abs(centre + d) % period;
        i[axis] = std::min(folded, period - folded);
        weights += std::exp(-d * d / (2 * sigma * sigma));
        sum += std::exp(-d * d / (2 * sigma * sigma)) * plane.at(i);
      }
      return sum / weights;
    });
  }
  return plane;
}

Plane low_resolution(const Plane& plane, double zoom, bool in_plane) {
  Index3 size = plane.size;
  for (int a = in_plane ? 1 : 0; a < 3; ++a) size[a] = int(std::nearbyint(size[a] * zoom));
  const Plane small(size, [&](Index3 i) {
    for (int a = 0; a < 3; ++a) i[a] = int((i[a] + 0.5) * plane.size[a] / size[a]);
    return plane.at(i);
  });
  return {plane.size, [&](Index3 i) {
            Point point;
            for (int a = 0; a < 3; ++a)
              point[a] =
                  std::clamp((i[a] + 0.5) * size[a] / plane.size[a] - 0.5, 0.0, size[a] - 1.0);
            return small.linear(point);
          }};
}

Plane gamma(const Plane& plane, double exponent) {
  const double lowest = std::ranges::min(plane.values);
  const double range = std::ranges::max(plane.values) - lowest;
  const Plane bent = plane.mapped([&](double v) {
    return std::pow((v - lowest) / std::max(range, 1e-7), exponent) * range + lowest;
  });
  const double stretch = plane.stddev() / std::max(bent.stddev(), 1e-7);
  return bent.mapped([&, before = plane.mean(), after = bent.mean()](double v) {
    return (v - after) * stretch + before;
  });
}

Plane transformed(const Plane& plane, const kernels::IntensityParams& params, Random of_sample,
                  Random random) {
  if (!of_sample.chance(params.probability)) return plane;
  const auto negated = [](const Plane& p) { return p.mapped([](double v) { return -v; }); };
  switch (params.transform) {
    case Use::noise:
      return {plane.size, [&, sigma = of_sample.uniform(0, 0.1F)](Index3 i) {
                return plane.at(i) + sigma * random.normal_at(flatten(i, plane.size));
              }};
    case Use::blur:
      return random.chance(0.5F) ? blur(plane, random) : plane;
    case Use::gain:
      return plane.mapped(
          [gain = random.either_side_of_one(0.75F, 1.25F)](double v) { return v * gain; });
    case Use::contrast:
      return plane.mapped([factor = random.either_side_of_one(0.75F, 1.25F), mean = plane.mean(),
                           range = std::ranges::minmax(plane.values)](double v) {
        return std::clamp((v - mean) * factor + mean, range.min, range.max);
      });
    case Use::low_resolution:
      return random.chance(0.5F) ? low_resolution(plane, random.uniform(0.5F, 1), params.in_plane)
                                 : plane;
    case Use::inverted_gamma:
      return negated(gamma(negated(plane), random.either_side_of_one(0.7F, 1.5F)));
    default:
      return gamma(plane, random.either_side_of_one(0.7F, 1.5F));
  }
}

}  // namespace

Tensor crop_images(const Tensor& images, int channels, const std::vector<kernels::Patch>& patches,
                   const kernels::PatchParams& params) {
  std::vector<Plane> crops;
  for (const kernels::Patch& patch : patches) {
    for (int c = 0; c < channels; ++c) {
      crops.push_back(crop_of(images,
                              patch.source.first_voxel * channels + c * volume(patch.source.size),
                              patch, params.crop, 0));
    }
  }
  return tabulate({params.batch, channels, params.size[0], params.size[1], params.size[2]},
                  [&](const Shape& at) {
                    return crops[at[0] * channels + at[1]].linear(
                        source_point(patches[at[0]], params, std::span(at).last(3)));
                  });
}

Tensor crop_labels(const Tensor& labels, const Tensor& opposite,
                   const std::vector<kernels::Patch>& patches, const kernels::PatchParams& params) {
  std::vector<std::vector<Plane>> indicators;  // of the labels from -1 up
  for (const kernels::Patch& patch : patches) {
    const Plane crop = crop_of(labels, patch.source.first_voxel, patch, params.crop, -1);
    indicators.emplace_back();
    for (int label = -1; label < opposite.shape[0]; ++label) {
      indicators.back().push_back(crop.mapped([&](double v) { return double(v == label); }));
    }
  }
  return tabulate(
      {params.batch, params.size[0], params.size[1], params.size[2]}, [&](const Shape& at) {
        const kernels::Patch& patch = patches[at[0]];
        std::vector<double> shares;
        for (const Plane& indicator : indicators[at[0]]) {
          shares.push_back(indicator.linear(source_point(patch, params, std::span(at).last(3)),
                                            double(shares.empty())));
        }
        const int64_t label = std::ranges::max_element(shares) - shares.begin() - 1;
        const bool swapped =
            label >= 0 && (patch.mirror_axes >> patch.source.lateral_axis & 1U) != 0;
        return swapped ? opposite.values[label] : Real(double(label));
      });
}

Tensor augment_intensity(const Tensor& planes, int64_t step,
                         const kernels::IntensityParams& params) {
  Tensor result(planes.shape);
  auto out = result.values.begin();
  for (int sample = 0; sample < planes.shape[0]; ++sample) {
    for (int c = 0; c < planes.shape[1]; ++c) {
      const Plane plane({int(planes.shape[2]), int(planes.shape[3]), int(planes.shape[4])},
                        [&](Index3 i) { return planes[{sample, c, i[0], i[1], i[2]}].value(); });
      const Plane changed =
          transformed(plane, params, {params.seed, step, sample, params.transform},
                      {params.seed, step, sample, params.transform, 1 + c});
      out = std::ranges::copy(changed.values, out).out;
    }
  }
  return result;
}

}  // namespace ingot::test::reference
