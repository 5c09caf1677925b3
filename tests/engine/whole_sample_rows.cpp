// The augmentation of whole samples, with each intermediate volume really made, and splines from
// their equations.
#include "engine/ops/augment/warp.h"
#include "engine/ops/segmentation/masks.h"
#include "engine/ops/variables.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace whole_sample_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using kernels::Random;
using kernels::Use;
using reference::tabulate;
using reference::Tensor;
using Line = std::vector<double>;
using Point = std::array<double, 3>;

constexpr int64_t kStep = 5;

struct Grid {
  Index3 size;
  std::vector<double> values;

  Grid(const Index3& sides, const std::function<double(int64_t)>& value) : size(sides) {
    for (int64_t i = 0; i < volume(size); ++i) values.push_back(value(i));
  }
  Grid along(int axis, const std::function<Line(const Line&)>& change) const {
    std::map<Index3, Line> lines;
    for (int64_t i = 0; i < volume(size); ++i) {
      Index3 start = unflatten(i, size);
      start[axis] = 0;
      lines[start].push_back(values[i]);
    }
    for (auto& [start, line] : lines) line = change(line);
    Index3 changed = size;
    changed[axis] = int(lines.begin()->second.size());
    return {changed, [&](int64_t i) {
              Index3 at = unflatten(i, changed);
              const int place = std::exchange(at[axis], 0);
              return lines[at][place];
            }};
  }
  // The sum of its values, each times the product of `basis` over its distances from the point.
  double around(const Point& point, int reach, double (*basis)(double)) const {
    double sum = 0;
    const Index3 taps{2 * reach, 2 * reach, 2 * reach};
    for (int64_t tap = 0; tap < volume(taps); ++tap) {
      Index3 at = unflatten(tap, taps);
      double weight = 1;
      for (int a = 0; a < 3; ++a) {
        at[a] += int(point[a]) + 1 - reach;
        weight *= basis(std::abs(point[a] - at[a]));
        at[a] = size[a] - 1 - std::abs(size[a] - 1 - std::abs(at[a]));
      }
      sum += weight * values[flatten(at, size)];
    }
    return sum;
  }
};

double cubic(double x) {
  return x < 1 ? 2.0 / 3 - x * x + x * x * x / 2 : std::pow(std::max(2 - x, 0.0), 3) / 6;
}
double linear(double x) { return std::max(1 - x, 0.0); }

// Of the spline through a line that is mirrored about its ends.
Line coefficients(const Line& samples) {
  Line c = samples;
  const size_t last = c.size() - 1;
  for (int sweep = 0; sweep < 30; ++sweep) {
    for (size_t i = 0; i <= last; ++i)
      c[i] = (6 * samples[i] - c[i == 0 ? 1 : i - 1] - c[i == last ? i - 1 : i + 1]) / 4;
  }
  return c;
}

Line gaussian(const Line& line, double sigma, bool mirrors) {
  const int size = int(line.size());
  const int radius = int(std::floor(4 * sigma + 0.5));
  Line result;
  for (int i = 0; i < size; ++i) {
    double sum = 0;
    double total = 0;
    for (int j = i - radius; j <= i + radius; ++j) {
      const double weight = std::exp(-(j - i) * (j - i) / (2 * sigma * sigma));
      const int turn = (j + 200 * size) % (2 * size);
      if (mirrors || (j >= 0 && j < size))
        sum += weight * line[std::min(turn, 2 * size - 1 - turn)];
      total += weight;
    }
    result.push_back(sum / total);
  }
  return result;
}

Line resized(const Line& line, size_t size, bool is_cubic) {
  constexpr int kMargin = 20;
  Line padded = line;
  padded.insert(padded.begin(), kMargin, line.front());
  padded.insert(padded.end(), kMargin, line.back());
  padded = coefficients(padded);
  Line result(size);
  for (size_t j = 0; j < size; ++j) {
    const double at = (double(j) + 0.5) * double(line.size()) / double(size);
    if (!is_cubic) result[j] = line[size_t(at)];
    for (size_t i = 0; i < padded.size() && is_cubic; ++i)
      result[j] += padded[i] * cubic(std::abs(at - 0.5 + kMargin - double(i)));
  }
  return result;
}

Grid low_resolution(Grid plane, bool in_plane, float zoom) {
  const Index3 size = plane.size;
  const std::vector<int> axes = in_plane ? std::vector{1} : std::vector{0, 1, 2};
  for (const int a : axes)
    plane = plane.along(a, [&](const Line& line) {
      return resized(line, size_t(std::nearbyint(double(size[a]) * zoom)), false);
    });
  const auto [lowest, highest] = std::ranges::minmax(plane.values);
  for (const int a : axes)
    plane = plane.along(a, [&](const Line& line) { return resized(line, size[a], true); });
  for (double& value : plane.values) value = std::clamp(value, lowest, highest);
  return plane;
}

Grid changed(Grid plane, const kernels::IntensityParams& params, Random random) {
  if (params.transform == Use::even_gain) {
    const double gain = random.uniform(0.75F, 1.25F);
    return {plane.size, [&](int64_t i) { return plane.values[i] * gain; }};
  }
  if (!random.chance(0.5F)) return plane;
  if (params.transform == Use::offset) {
    const double offset = 0.1 * random.normal();
    return {plane.size, [&](int64_t i) { return plane.values[i] + offset; }};
  }
  const float drawn = random.uniform(0.5F, 1);
  if (params.transform == Use::spline_low_resolution)
    return low_resolution(plane, params.in_plane, drawn);
  for (int a = 0; a < 3; ++a)
    plane = plane.along(a, [&](const Line& line) { return gaussian(line, drawn, true); });
  return plane;
}

Tensor augment_slices(Tensor x, const kernels::IntensityParams& params) {
  const Shape shape = x.shape;
  if (params.in_plane) std::swap(x.shape[1], x.shape[2]);
  if (params.transform == Use::gamma) x = reference::augment_intensity(x, kStep, params);
  const Index3 size{int(x.shape[2]), int(x.shape[3]), int(x.shape[4])};
  for (int i = 0; i < x.shape[0] * x.shape[1] && params.transform != Use::gamma; ++i) {
    const int sample = params.first_sample + i / int(x.shape[1]);
    if (!Random(params.seed, kStep, sample, params.transform).chance(params.probability)) continue;
    Real* values = &x.values[i * volume(size)];
    const Grid plane(size, [&](int64_t voxel) { return values[voxel].value(); });
    std::ranges::copy(
        changed(plane, params,
                {params.seed, kStep, sample, params.transform, 1 + i % int(x.shape[1])})
            .values,
        values);
  }
  x.shape = shape;
  return x;
}

// Where each voxel of the result is read.
std::vector<Point> sources(const kernels::WarpParams& params, int sample, const Index3& size) {
  const auto warp = kernels::Warp::draw(params, {params.seed, kStep, sample, Use::warp});
  const Index3 field_size{params.in_plane ? 1 : size[0], size[1], size[2]};
  std::vector<Grid> field;
  for (int b = 0; b < 3; ++b) {
    Random random(params.seed, kStep, sample, Use::warp, 1 + b);
    const bool moves = warp.elastic && (b > 0 || !params.in_plane);
    Grid noise(field_size, [&](int64_t) { return moves ? random.uniform(-1, 1) : 0; });
    for (int a = params.in_plane ? 1 : 0; a < 3 && moves; ++a)
      noise =
          noise.along(a, [&](const Line& line) { return gaussian(line, warp.smoothness, false); });
    field.push_back(noise);
  }
  std::vector<Point> points(volume(size));
  for (int64_t i = 0; i < volume(size); ++i) {
    const Index3 at = mirrored(unflatten(i, size), size, warp.mirror_axes);
    for (int a = 0; a < 3; ++a) {
      points[i][a] = (size[a] - 1) / 2.0;
      for (int b = 0; b < 3; ++b) {
        const double shift =
            warp.strength * field[b].values[flatten(at, size) % volume(field_size)];
        points[i][a] += warp.matrix[a][b] * (at[b] - (size[b] - 1) / 2.0 + shift);
      }
    }
  }
  return points;
}

Tensor warped(const Tensor& slots, const Tensor& store, const kernels::WarpParams& params,
              bool is_labels) {
  const Index3 size{int(store.shape[1]), int(store.shape[2]), int(store.shape[3])};
  Shape shape{slots.shape[1], size[0], size[1], size[2]};
  if (!is_labels) shape.insert(shape.begin() + 1, 1);
  Tensor result(shape);
  auto out = result.values.begin();
  for (int sample = 0; sample < shape[0]; ++sample) {
    const Real* stored =
        &store.values[int64_t(slots[{kStep % slots.shape[0], sample}].value()) * volume(size)];
    Grid spline(size, [&](int64_t i) { return stored[i].value(); });
    for (int a = 0; a < 3; ++a) spline = spline.along(a, coefficients);
    std::vector<Grid> classes;
    for (int c = 0; c < 4 && is_labels; ++c)
      classes.emplace_back(size, [&](int64_t i) { return stored[i].value() == c; });
    for (const Point& point : sources(params, params.first_sample + sample, size)) {
      const bool inside = std::ranges::all_of(
          Index3{0, 1, 2}, [&](int a) { return point[a] >= 0 && point[a] <= size[a] - 1; });
      *out = inside && !is_labels ? spline.around(point, 2, cubic) : 0;
      for (size_t c = 0; c < classes.size() && inside; ++c) {
        if (classes[c].around(point, 1, linear) >= 0.5) *out = double(c);
      }
      ++out;
    }
  }
  return result;
}

Tensor resized_labels(const Tensor& logits, const kernels::Slab& slab, int64_t count) {
  const Index3 size{int(logits.shape[1]), int(logits.shape[2]), int(logits.shape[3])};
  std::vector<Grid> classes;
  classes.reserve(logits.shape[4]);
  for (int c = 0; c < logits.shape[4]; ++c)
    classes.emplace_back(size,
                         [&](int64_t i) { return logits.values[i * logits.shape[4] + c].value(); });
  return tabulate({count}, [&](const Shape& i) {
    if (slab.first_voxel + i[0] >= volume(slab.size)) return 0.0;
    Point point;
    for (int a = 0; a < 3; ++a)
      point[a] = std::clamp(
          (unflatten(slab.first_voxel + i[0], slab.size)[a] + 0.5) * size[a] / slab.size[a] - 0.5,
          0.0, size[a] - 1.0);
    return double(std::ranges::max_element(
                      classes, {}, [&](const Grid& c) { return c.around(point, 1, linear); }) -
                  classes.begin());
  });
}

void add_warps(std::vector<OpCase>& rows, std::mt19937& random) {
  const Shape stored{3, 4, 9, 11};
  std::vector<uint8_t> labels(element_count(stored));
  for (uint8_t& label : labels) label = uint8_t(random() % 4);
  const std::vector<OpInput> inputs{
      {HostTensor::of<int64_t>({kStep})},
      {HostTensor::of<int32_t>({0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1, 1, 2, 0, 2, 1}, {2, 8})},
      {random_tensor(stored, random)},
      {HostTensor::of(labels, stored)}};
  for (const bool in_plane : {true, false}) {
    const kernels::WarpParams params{
        9, 3, in_plane, 0.5F, 0.4F, 0.4F, 0.5F, in_plane ? 200.F : 900.F, in_plane ? 3.F : 0.5F};
    for (const bool is_labels : {false, true}) {
      rows.push_back(
          {fmt::format("warp_{}_{}", in_plane ? "slices" : "volumes",
                       is_labels ? "labels" : "images"),
           inputs,
           [=](In x, DType) {
             const Value images = emit(ops::WarpSamples{params}, x[0], x[1], x[2], x[3]);
             const Value masks =
                 emit(ops::ExtraResult{ops::labels_type(8, x[2].type().size())}, images);
             images.graph->output(is_labels ? images : masks);
             return is_labels ? masks : images;
           },
           [=](Ref x) { return warped(x[1], x[is_labels ? 3 : 2], params, is_labels); }});
    }
  }
}

}  // namespace whole_sample_ops

std::vector<OpCase> whole_sample_rows() {
  namespace own = whole_sample_ops;
  using enum kernels::Use;
  std::mt19937 random(8);
  std::vector<OpCase> rows;
  own::add_warps(rows, random);
  for (const kernels::Use use : {even_gain, offset, round_blur, spline_low_resolution, gamma}) {
    for (const bool in_plane : {true, false}) {
      const kernels::IntensityParams params{use, 0.8F, 4, in_plane, use == gamma ? 0 : 2};
      rows.push_back(
          {fmt::format("augment_{}_{}", in_plane ? "slices" : "volumes", int(use)),
           {{random_tensor({8, 1, 3, 9, 4}, random)}, {HostTensor::of<int64_t>({own::kStep})}},
           [=](own::In x, DType) { return emit(ops::AugmentSlices{params}, x[0], x[1]); },
           [=](own::Ref x) { return own::augment_slices(x[0], params); }});
    }
  }
  for (const kernels::Slab& slab : {kernels::Slab{{7, 3, 11}, 0}, {{7, 3, 11}, 150}}) {
    rows.push_back({fmt::format("resized_labels_from_{}", slab.first_voxel),
                    {{random_tensor({1, 3, 5, 4, 11}, random, -2), Layout::channels, true},
                     {HostTensor::of(std::vector{slab})}},
                    [](own::In x, DType) { return emit(ops::ResizedLabels{150}, x[0], x[1]); },
                    [=](own::Ref x) { return own::resized_labels(x[0], slab, 150); }});
  }
  return rows;
}

}  // namespace ingot::test
