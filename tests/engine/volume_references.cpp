// The references for the ops on whole volumes and masks.
#include "tests/engine/references.h"

namespace ingot::test::reference {
namespace {

using Place = std::array<int64_t, 3>;

Place size_of(const Tensor& x) { return {x.shape.end()[-3], x.shape.end()[-2], x.shape.end()[-1]}; }

bool inside(const Place& at, const Place& size) {
  for (int a = 0; a < 3; ++a) {
    if (at[a] < 0 || at[a] >= size[a]) return false;
  }
  return true;
}

size_t index_of(const Place& at, const Place& size) {
  return (at[0] * size[1] + at[1]) * size[2] + at[2];
}

// In row-major order.
std::vector<Place> places(const Place& size) {
  std::vector<Place> all;
  for (int64_t i = 0; i < size[0] * size[1] * size[2]; ++i)
    all.push_back({i / size[2] / size[1], i / size[2] % size[1], i % size[2]});
  return all;
}

std::vector<Place> surface_of(const Tensor& mask) {
  const Place size = size_of(mask);
  const auto set = [&](const Place& at) {
    return inside(at, size) && mask.values[index_of(at, size)].value() > 0;
  };
  std::vector<Place> surface;
  for (const auto& [d, h, w] : places(size)) {
    if (set({d, h, w}) && !(set({d - 1, h, w}) && set({d + 1, h, w}) && set({d, h - 1, w}) &&
                            set({d, h + 1, w}) && set({d, h, w - 1}) && set({d, h, w + 1}))) {
      surface.push_back({d, h, w});
    }
  }
  return surface;
}

double length(const Place& step, const std::array<float, 3>& spacing) {
  return std::hypot(double(step[0]) * spacing[0], double(step[1]) * spacing[1],
                    double(step[2]) * spacing[2]);
}

double mean_distance(const std::vector<Place>& from, const std::vector<Place>& to,
                     const std::array<float, 3>& spacing) {
  double sum = 0;
  for (const Place& a : from) {
    double least = INFINITY;
    for (const Place& b : to)
      least = std::min(least, length({a[0] - b[0], a[1] - b[1], a[2] - b[2]}, spacing));
    sum += least;
  }
  return sum / double(from.size());
}

// One voxel after another, as GeodisTK does.
void raster_scan(std::vector<double>& distances, const Tensor& image,
                 const kernels::GeodesicParams& params) {
  const Place size = size_of(image);
  const Place extent{size[params.axes[0]], size[params.axes[1]], size[params.axes[2]]};
  const auto stored = [&](const Place& scanned) {
    Place at{};
    for (int a = 0; a < 3; ++a) at[params.axes[a]] = scanned[a];
    return index_of(at, size);
  };
  std::vector<Place> offsets{{-1, 0, 0}};
  for (const int d : {-1, 0, 1})
    offsets.insert(offsets.end(), {{d, -1, -1}, {d, -1, 0}, {d, -1, 1}, {d, 0, -1}});
  std::vector<Place> order = places(extent);
  for (int pass = 0; pass < 2 * params.iterations; ++pass) {
    const int sign = pass % 2 == 0 ? 1 : -1;
    for (const Place& p : order) {
      for (const Place& o : offsets) {
        const Place q{p[0] + sign * o[0], p[1] + sign * o[1], p[2] + sign * o[2]};
        if (!inside(q, extent)) continue;
        const double change =
            std::abs(image.values[stored(p)].value() - image.values[stored(q)].value());
        const double cost =
            length(o, params.spacing) / (1 - params.lambda + params.lambda / (change + 1e-5));
        distances[stored(p)] = std::min(distances[stored(p)], distances[stored(q)] + cost);
      }
    }
    std::ranges::reverse(order);
  }
}

}  // namespace

Tensor dropout(const Tensor& x, const kernels::SampleKey& key, int layer, double probability) {
  const int64_t channels = x.shape.back();
  Tensor y = x;
  for (int64_t i = 0; i < std::ssize(y.values); ++i) {
    const int64_t c = i % channels;
    const auto words = key.stream(kernels::Use::dropout, layer)
                           .words_at(i / channels * ((channels + 7) / 8) + c / 8);
    const double draw = (words[c % 8 / 2] >> (c % 2 * 16) & 0xFFFFU) / 65536.0;
    y.values[i] = y.values[i] * (draw < probability ? 0 : 1 / (1 - probability));
  }
  return y;
}

Tensor resample(const Tensor& x, const Tensor& matrix, bool nearest, double outside) {
  const Place size = size_of(x);
  Tensor y(x.shape);
  for (const Place& at : places(size)) {
    std::array<double, 3> point{};
    Place rounded{};
    for (int a = 0; a < 3; ++a) {
      point[a] = double(size[a] - 1) / 2;
      for (int b = 0; b < 3; ++b)
        point[a] += matrix[{a, b}].value() * (double(at[b]) - double(size[b] - 1) / 2);
      rounded[a] = int64_t(std::floor(point[a] + 0.5));
    }
    Real& result = y.values[index_of(at, size)];
    if (!inside(rounded, size)) {
      result = outside;
    } else if (nearest) {
      result = x.values[index_of(rounded, size)];
    } else {
      for (const Place& other : places(size)) {
        double weight = 1;
        for (int a = 0; a < 3; ++a)
          weight *= std::max(
              0.0, 1 - std::abs(std::clamp(point[a], 0.0, double(size[a] - 1)) - double(other[a])));
        if (weight > 0) result += x.values[index_of(other, size)] * weight;
      }
    }
  }
  return y;
}

Tensor standardise(const Tensor& planes) {
  const auto voxels = int64_t(places(size_of(planes)).size());
  Tensor y = planes;
  for (auto first = y.values.begin(); first != y.values.end(); first += voxels) {
    const std::span plane(first, first + voxels);
    std::vector<double> positive;
    for (const Real& value : plane) {
      if (value.value() > 0) positive.push_back(value.value());
    }
    const auto count = double(positive.size());
    const double mean =
        std::accumulate(positive.begin(), positive.end(), 0.0) / std::max(count, 1.0);
    double squares = 0;
    for (const double value : positive) squares += (value - mean) * (value - mean);
    for (Real& value : plane)
      value = (value.value() - mean) / (squares > 0 ? std::sqrt(squares / (count - 1)) : 1);
  }
  return y;
}

Tensor geodesic(const Tensor& image, const Tensor& sources, const kernels::GeodesicParams& params) {
  Shape shape = image.shape;
  shape[1] = sources.shape[0];
  Tensor maps(shape);
  const size_t voxels = image.values.size();
  for (size_t first = 0; first < maps.values.size(); first += voxels) {
    std::vector<double> distances(voxels);
    for (size_t i = 0; i < voxels; ++i)
      distances[i] = sources.values[first + i].value() > 0 ? 0 : 1e10;
    const bool any = std::ranges::min(distances) == 0;
    if (any) raster_scan(distances, image, params);
    for (size_t i = 0; i < voxels; ++i)
      maps.values[first + i] = any ? distances[i] : image.values[i].value();
  }
  return maps;
}

Tensor arg_max(const Tensor& logits) {
  return tabulate({logits.shape.begin(), logits.shape.end() - 1}, [&](Shape at) {
    at.push_back(0);
    const std::span classes(&logits.values[logits.index(at)], logits.shape.back());
    return double(std::ranges::max_element(classes, {}, &Real::value) - classes.begin());
  });
}

Tensor mask_scores(const Tensor& predicted, const Tensor& labelled,
                   const std::array<float, 3>& spacing) {
  double tp = 0;
  double fp = 0;
  double fn = 0;
  for (size_t i = 0; i < predicted.values.size(); ++i) {
    const bool said = predicted.values[i].value() > 0;
    const bool is = labelled.values[i].value() > 0;
    tp += double(said && is);
    fp += double(said && !is);
    fn += double(!said && is);
  }
  const std::vector<Place> a = surface_of(predicted);
  const std::vector<Place> b = surface_of(labelled);
  const bool has_dice = !b.empty();
  const bool has_iou = !a.empty() || !b.empty();
  const bool has_assd = !a.empty() && !b.empty();
  Tensor scores({7});
  scores.values = {has_dice ? 2 * tp / (2 * tp + fp + fn) : 0,
                   has_iou ? tp / (tp + fp + fn) : 0,
                   has_assd ? (mean_distance(a, b, spacing) + mean_distance(b, a, spacing)) / 2 : 0,
                   double(has_dice),
                   double(has_iou),
                   double(has_assd),
                   1.0};
  return scores;
}

}  // namespace ingot::test::reference
