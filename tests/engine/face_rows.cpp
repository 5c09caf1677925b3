// Face crops and their targets. The references draw at full size, and shrink, as upstream does.
#include <complex>

#include "engine/ops/landmarks/faces.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace face_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using reference::tabulate;
using reference::Tensor;
using Point = std::complex<double>;

constexpr int kSize = 32;

double point_map(const Point& at, int64_t row, int64_t column) {
  const auto gaussian = [](double q, int64_t i) {
    q = std::clamp(q, 0.0, kSize - 1.0);
    const double low = std::trunc(q - 4.5);
    return double(i) >= low && double(i) < std::trunc(q + 5.5)
               ? std::exp(-std::pow(double(i) - low - 5, 2) / 4.5)
               : 0;
  };
  double sum = 0;
  for (const int y : {1, 2}) {
    for (const int x : {1, 2})
      sum += gaussian(at.imag(), 4 * row + y) * gaussian(at.real(), 4 * column + x) / 4;
  }
  return sum;
}

// Each row ends with its right-hand side.
std::vector<Point> solved(std::vector<std::vector<Point>> rows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    std::swap(rows[i],
              *std::max_element(rows.begin() + ptrdiff_t(i), rows.end(),
                                [&](auto& a, auto& b) { return std::abs(a[i]) < std::abs(b[i]); }));
    for (size_t other = 0; other < rows.size(); ++other) {
      const Point factor = other == i ? 0 : rows[other][i] / rows[i][i];
      for (size_t j = 0; j <= rows.size(); ++j) rows[other][j] -= factor * rows[i][j];
    }
  }
  std::vector<Point> values(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) values[i] = rows[i].back() / rows[i][i];
  return values;
}

// From the four coefficients of every span, and all the conditions on them.
std::vector<Point> spline_through(const std::vector<Point>& knots, bool loop) {
  const size_t spans = knots.size() - 1;
  if (spans < 3 || std::ranges::adjacent_find(knots) != knots.end()) return knots;
  const auto length = [&](size_t span) { return std::abs(knots[span + 1] - knots[span]); };
  std::vector<std::vector<Point>> rows;
  const auto add_derivative = [&](size_t span, double t, int order, double sign) {
    for (int p = order; p < 4; ++p)
      rows.back()[4 * span + p] +=
          sign * std::tgamma(p + 1) / std::tgamma(p - order + 1) * std::pow(t, p - order);
  };
  const auto join = [&](size_t span, int order) {
    rows.emplace_back(4 * spans + 1);
    add_derivative(span, length(span), order, 1);
    add_derivative((span + 1) % spans, 0, order, -1);
  };
  for (size_t span = 0; span < spans; ++span) {
    for (const int end : {0, 1}) {
      rows.emplace_back(4 * spans + 1).back() = knots[span + end];
      add_derivative(span, end * length(span), 0, 1);
    }
    if (loop || span + 1 < spans) join(span, 1), join(span, 2);
  }
  if (!loop) join(0, 3), join(spans - 2, 3);

  const std::vector<Point> c = solved(rows);
  std::vector<Point> line;
  for (size_t i = 0; i < 5 * spans; ++i) {
    const size_t span = i / 5;
    const double t = length(span) * double(i % 5) / 5;
    line.push_back(i % 5 == 0 ? knots[span]
                              : c[4 * span] + t * (c[4 * span + 1] +
                                                   t * (c[4 * span + 2] + t * c[4 * span + 3])));
  }
  line.push_back(knots.back());
  return line;
}

double edge_map(std::vector<Point> line, int64_t row, int64_t column) {
  const auto on_canvas = [](double q) {
    return std::floor(4 * std::clamp(q, 0.0, kSize - 1.0) + 0.5);
  };
  for (Point& at : line) at = {on_canvas(at.real()), on_canvas(at.imag())};
  double sum = 0;
  for (int64_t y = 16 * row + 4; y < 16 * row + 12; ++y) {
    for (int64_t x = 16 * column + 4; x < 16 * column + 12; ++x) {
      double nearest = INFINITY;
      for (size_t i = 0; i + 1 < line.size(); ++i) {
        const Point step = line[i + 1] - line[i];
        const Point offset = Point(double(x), double(y)) - line[i];
        const double t = step == Point() ? 0 : std::clamp((offset / step).real(), 0.0, 1.0);
        nearest = std::min(nearest, std::abs(offset - t * step));
      }
      sum += std::clamp(3 - nearest, 0.0, 1.0);
    }
  }
  return sum / 64;
}

Point landmark(const Tensor& landmarks, int64_t sample, int64_t point) {
  return {landmarks[{sample, 0, point}].value(), landmarks[{sample, 1, point}].value()};
}

void add_targets(std::vector<OpCase>& rows, std::mt19937& random) {
  const OpInput landmarks{random_tensor({2, 2, 11}, random, 16, 19),
                          Layout::channels};  // some are outside
  rows.push_back({"point_maps",
                  {landmarks},
                  [](In x, DType) { return emit(ops::PointMaps{kSize}, x[0]); },
                  [](Ref x) {
                    return tabulate({2, 1, 8, 8, 11}, [&](const Shape& at) {
                      return point_map(landmark(x[0], at[0], at[4]), at[2], at[3]);
                    });
                  }});

  // Open and closed, as short as a spline can be, too short for one, and with a repeated point.
  const std::vector<std::vector<int32_t>> edges{
      {0, 1, 2, 3, 4, 5, 6}, {7, 8, 9, 10}, {0, 2, 4, 6, 8, 10, 0}, {1, 5, 9, 1}, {3, 7}, {2, 5, 8},
      {0, 4, 4, 7, 9}};
  std::vector<int32_t> starts{0};
  std::vector<int32_t> knots;
  for (const auto& edge : edges) {
    knots.insert(knots.end(), edge.begin(), edge.end());
    starts.push_back(int32_t(knots.size()));
  }
  rows.push_back({"edge_maps",
                  {landmarks, {HostTensor::of(starts)}, {HostTensor::of(knots)}},
                  [](In x, DType) { return emit(ops::EdgeMaps{kSize}, x[0], x[1], x[2]); },
                  [=](Ref x) {
                    std::map<std::pair<int64_t, int64_t>, std::vector<Point>> lines;
                    return tabulate({2, 1, 8, 8, std::ssize(edges)}, [&](const Shape& at) {
                      const auto& edge = edges[at[4]];
                      std::vector<Point>& line = lines[{at[0], at[4]}];
                      if (line.empty()) {
                        for (const int point : edge) line.push_back(landmark(x[0], at[0], point));
                        line = spline_through(line, edge.front() == edge.back());
                      }
                      return edge_map(line, at[2], at[3]);
                    });
                  }});
}

HostTensor random_bytes(const Shape& shape, std::mt19937& random) {
  HostTensor tensor(DType::u8, shape);
  for (uint8_t& value : tensor.values<uint8_t>()) value = uint8_t(random());
  return tensor;
}

// Its factors are exact in float, so that no sample falls on the other side of a rounding.
std::vector<kernels::FaceSample> fixed_draws() {
  const kernels::Affine2 turned{0.75F, -0.5F, 6.25F, 0.5F, 0.75F, -9.5F};
  const kernels::Affine2 flipped{-1.25F, 0, 30.5F, 0, 1.25F, -3};
  return {{{7, 3, 0}, 1, false, false, flipped, turned, {5, 8, 12, 40}, 4, 1, 0},
          {{7, 3, 1}, 0, true, true, turned, flipped, {0, 0, -1, -1}, 3, 1, 0.25F},
          {{7, 3, 2}, 1, true, false, turned, turned, {-3, -3, 0, 0}, 1, 1.7F, 0}};
}

void add_crops(std::vector<OpCase>& rows, std::mt19937& random) {
  const std::vector<kernels::FaceSample> draws = fixed_draws();
  const OpInput drawn{HostTensor::of(draws, {3, sizeof(kernels::FaceSample)})};
  const std::vector<kernels::StoredFace> faces{{0, 20, 30, {}, 0, 0}, {1800, 25, 16, {}, 0, 0}};
  rows.push_back(
      {"warp_faces",
       {drawn, {HostTensor::of(faces)}, {random_bytes({1000, 3}, random)}},
       [](In x, DType) { return emit(ops::WarpFaces{kSize}, x[0], x[1], x[2]); },
       [=](Ref in) {
         return tabulate({3, kSize, kSize, 3}, [&](const Shape& at) {
           const kernels::FaceSample& draw = draws[at[0]];
           const kernels::StoredFace& face = faces[draw.face];
           if (at[2] >= draw.hole[0] && at[2] <= draw.hole[2] && at[1] >= draw.hole[1] &&
               at[1] <= draw.hole[3])
             return 0.0;
           const kernels::Point2 from = draw.to_picture({float(at[2]), float(at[1])});
           double sum = 0;
           for (int y = 0; y < face.height; ++y) {
             for (int x = 0; x < face.width; ++x) {
               const double weight = std::max(1 - std::abs(from.x - double(x)), 0.0) *
                                     std::max(1 - std::abs(from.y - double(y)), 0.0);
               if (weight > 0)
                 sum += weight *
                        in[2][{face.first_byte / 3 + int64_t{y} * face.width + x, at[3]}].value();
             }
           }
           return std::nearbyint(sum);
         });
       }});

  const OpInput crops{random_bytes({3, kSize, kSize, 3}, random)};
  rows.push_back({"colour_faces_plain",
                  {crops},
                  [](In x, DType dtype) { return emit(ops::ColourFaces{dtype}, x[0]); },
                  [](Ref x) {
                    return tabulate({3, 1, kSize, kSize, 3}, [&](const Shape& at) {
                      return (x[0][{at[0], at[2], at[3], 2 - at[4]}] - 127.5) / 127.5;
                    });
                  }});
  rows.push_back(
      {"colour_faces",
       {crops, drawn},
       [](In x, DType dtype) { return emit(ops::ColourFaces{dtype}, x[0], x[1]); },
       [=](Ref in) {
         return tabulate({3, 1, kSize, kSize, 3}, [&](const Shape& at) {
           const kernels::FaceSample& draw = draws[at[0]];
           const auto channel = [&](int64_t c) {
             const auto inside = [](int64_t i) {
               return kSize - 1 - std::abs(kSize - 1 - std::abs(i));
             };
             double sum = 0;
             for (int i = 0; i < draw.blur * draw.blur; ++i)
               sum += in[0][{at[0], inside(at[2] + i / draw.blur - draw.blur / 2),
                             inside(at[3] + i % draw.blur - draw.blur / 2), 2 - c}]
                          .value();
             double value = std::nearbyint(sum / (draw.blur * draw.blur));
             if (draw.gamma != 1)
               value = std::floor(255 * std::pow(value / 255, double{draw.gamma}));
             const auto noise =
                 draw.key.stream(kernels::Use::noise).words_at(at[2] * kSize + at[3])[c] >> 24;
             return std::floor((1.0 - draw.noise) * value + double{draw.noise} * noise);
           };
           const double value =
               draw.grey
                   ? std::floor((299 * channel(0) + 587 * channel(1) + 114 * channel(2) + 500) /
                                1000)
                   : channel(at[4]);
           return (value - 127.5) / 127.5;
         });
       }});

  const std::vector<int32_t> opposite{2, 1, 0, 4, 3};
  for (const bool normalised : {false, true}) {
    rows.push_back(
        {fmt::format("place_landmarks_{}", normalised),
         {drawn, {random_tensor({2, 5, 2}, random, 15, 20)}, {HostTensor::of(opposite)}},
         [=](In x, DType) {
           const Value placed = emit(ops::PlaceLandmarks{kSize}, x[0], x[1], x[2]);
           return normalised ? emit(ops::ExtraResult{placed.type()}, placed) : placed;
         },
         [=](Ref x) {
           return tabulate({3, 2, 5}, [&](const Shape& at) {
             const kernels::FaceSample& draw = draws[at[0]];
             const auto source = [&](int axis) {
               return x[1][{draw.face, draw.mirrored ? opposite[at[2]] : at[2], axis}].value();
             };
             const kernels::Affine2& m = draw.to_crop;
             const double q = at[1] == 0 ? m.xx * source(0) + m.xy * source(1) + m.x0
                                         : m.yx * source(0) + m.yy * source(1) + m.y0;
             return normalised ? std::clamp((2 * q + 1) / kSize - 1, -1.0, 1.0) : q;
           });
         }});
  }
}

}  // namespace face_ops

std::vector<OpCase> face_rows() {
  std::vector<OpCase> rows;
  std::mt19937 random(4);
  face_ops::add_targets(rows, random);
  face_ops::add_crops(rows, random);
  return rows;
}

}  // namespace ingot::test
