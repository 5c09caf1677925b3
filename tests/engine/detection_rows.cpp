// The detector's ops and losses, with references that follow the paper's code sample by sample.
#include "engine/ops/conv/depthwise.h"
#include "engine/ops/detection/objects.h"
#include "engine/ops/pooling/global_avg_pool.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace detection_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using reference::tabulate;
using reference::Tensor;

constexpr double kPi = std::numbers::pi;
constexpr kernels::SlotGrid kGrid{2, 3, 9, 14};
// Corners of the map, two slots in one cell, and an empty first slot.
constexpr std::array kSlots{-1, 0, 0, 1, 125, 2, 47, 0, -1, 0, 47, 2};
constexpr kernels::DepthBins kBins{2, {0, 30}, {40, 70}, 2250, 2800};
constexpr std::array<kernels::View, 2> kViews{
    {{{2200, 2300, 940, 560, {0.06F, 0.02F}, {0.01F, -0.96F, -0.28F}},
      1920,
      1080,
      {300, 150, 1580, 870}},
     {{720, 720, 610, 170}, 1242, 375, {-200, -50, 1442, 425}}}};

Real magnitude(Real x) { return x * double((x.value() > 0) - (x.value() < 0)); }
Real at_least_one(Real x) { return x.value() > 1 ? x : 1; }
Real logistic(Real x) { return 1 / (1 + exp(0 - x)); }
Real clamped_score(Real logit) {
  const Real p = logistic(logit);
  return p.value() < 1e-4 ? 1e-4 : p.value() > 1 - 1e-4 ? 1 - 1e-4 : p;
}
Real laplace(Real error, Real doubt, double k = 1) {
  return k * 1.4142 * exp(doubt * -0.5) * magnitude(error) + doubt / 2;
}
bool filled(int64_t slot) { return kSlots[2 * slot] >= 0; }
std::array<int64_t, 2> cell_of(int64_t slot) {
  return {kSlots[2 * slot] % kGrid.width, kSlots[2 * slot] / kGrid.width};
}

Value slots_in(In x) {
  return x[0].graph->constant(HostTensor::of(std::vector(kSlots.begin(), kSlots.end()), {2, 3, 2}));
}
Value views_in(In x) {
  const auto floats = same_bits<std::array<float, sizeof kViews / sizeof(float)>>(kViews);
  return x[0].graph->constant(
      HostTensor::of(std::vector(floats.begin(), floats.end()), ops::views_type(2).shape));
}

Tensor transposed_depthwise(const Tensor& x, const Tensor& filter) {
  Tensor y({x.shape[0], 1, 2 * x.shape[2], 2 * x.shape[3], x.shape[4]});
  tabulate(x.shape, [&](const Shape& at) {
    for (int64_t tap = 0; tap < 16; ++tap) {
      const int64_t row = 2 * at[2] - 1 + tap / 4;
      const int64_t column = 2 * at[3] - 1 + tap % 4;
      if (row >= 0 && column >= 0 && row < y.shape[2] && column < y.shape[3])
        y.values[y.index({at[0], 0, row, column, at[4]})] += x[at] * filter[{tap, at[4]}];
    }
    return 0;
  });
  return y;
}

Real bilinear(const Tensor& map, int64_t sample, int64_t channel, double y, double x) {
  const auto rows = double(map.shape[2]);
  const auto columns = double(map.shape[3]);
  if (y < -1 || y > rows || x < -1 || x > columns) return 0;
  y = std::clamp(y, 0.0, rows - 1);
  x = std::clamp(x, 0.0, columns - 1);
  Real sum;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      if (row < rows && column < columns)
        sum += map[{sample, 0, int64_t(row), int64_t(column), channel}] *
               ((1 - std::abs(y - row)) * (1 - std::abs(x - column)));
    }
  }
  return sum;
}

Tensor roi_align(const Tensor& map, const Tensor& corners) {
  const int64_t slots = corners.shape[1];
  return tabulate({map.shape[0] * slots, 1, 7, 7, map.shape[4]}, [&](const Shape& at) {
    const auto samples_along = [&](int axis, int64_t bin) {
      const double low = corners[{at[0] / slots, at[0] % slots, axis}].value();
      const double size =
          std::max(corners[{at[0] / slots, at[0] % slots, axis + 2}].value() - low, 1.0);
      std::vector<double> places(size_t(std::ceil(size / 7)));
      for (size_t k = 0; k < places.size(); ++k)
        places[k] = low + (double(bin) + (double(k) + 0.5) / double(places.size())) * size / 7;
      return places;
    };
    const std::vector<double> rows = samples_along(1, at[2]);
    const std::vector<double> columns = samples_along(0, at[3]);
    Real sum;
    for (const double y : rows) {
      for (const double x : columns) sum += bilinear(map, at[0] / slots, at[4], y, x);
    }
    return sum / double(rows.size() * columns.size());
  });
}

Tensor windows(const Tensor& map) {
  const int64_t channels = map.shape[4];
  return tabulate({6, 1, 1, 1, 9 * channels}, [&](const Shape& at) -> Real {
    const int64_t x = cell_of(at[0])[0] + at[4] / channels % 3 - 1;
    const int64_t y = cell_of(at[0])[1] + at[4] / channels / 3 - 1;
    if (!filled(at[0]) || x < 0 || y < 0 || x >= kGrid.width || y >= kGrid.height) return 0;
    return map[{at[0] / 3, 0, y, x, at[4] % channels}];
  });
}

// What the heads say of one slot. Its inputs are (depths, channels, boxes), or just the last.
struct Said {
  Ref x;
  int64_t slot;
  const kernels::View& view = kViews.at(slot / 3);
  const kernels::Camera& camera = view.camera;

  Real box(int channel) const { return x[2][{slot, 0, 0, 0, channel}]; }
  Real attribute(int64_t channel) const { return x[1][{slot, 0, 0, 0, channel}]; }
  Real head(int which, int bin, int64_t i, int64_t j) const {
    return x[0][{slot, 0, i, j, 2 * which + bin}];
  }

  Real corner(int index) const {
    return double(cell_of(slot)[index % 2]) + box(index % 2) +
           box(2 + index % 2) * (index < 2 ? -0.5 : 0.5);
  }
  Real in_frame(int index) const {
    return index % 2 == 0 ? view.shown.left + corner(index) / kGrid.width * view.shown.width()
                          : view.shown.top + corner(index) / kGrid.height * view.shown.height();
  }
  Real ray(int axis, int64_t i) const {
    const Real pixel = in_frame(axis) + (in_frame(axis + 2) - in_frame(axis)) * (double(i) / 6);
    return axis == 0 ? (pixel - camera.cx) / camera.fx : (pixel - camera.cy) / camera.fy;
  }
  Real depth(int bin, int64_t i, int64_t j) const {
    const double pitch = std::atan(double{camera.up.z} / camera.up.y);
    const double low = (kBins.nearest.at(bin) - 4.5) / 2800;
    const double high = (kBins.farthest.at(bin) + 4.5) / 2250;
    const Real rho =
        at_least_one((corner(3) - corner(1)) * (view.frame_height / double{kGrid.height})) /
        at_least_one(in_frame(3) - in_frame(1));
    return (low + logistic(head(0, bin, i, j)) * (high - low)) *
               (std::cos(pitch) - ray(1, i) * std::sin(pitch)) * rho /
               (std::hypot(1.0 / camera.fx, 1.0 / camera.fy) / 1.41421356) +
           head(1, bin, i, j);
  }
  Real doubt(int bin, int64_t i, int64_t j) const {
    return log(exp(head(2, bin, i, j)) + exp(head(3, bin, i, j)));
  }
  Real cross_entropy(int first, int count, Real right) const {
    Real sum;
    for (int i = 0; i < count; ++i) sum += exp(attribute(first + i));
    return log(sum) - attribute(first + int(right.value()));
  }
};

Tensor object_sums(Ref x) {
  Tensor result({1, 1, 1, 1, 9});
  std::vector<Real>& sums = result.values;
  for (int64_t slot = 0; slot < 6; ++slot) {
    if (!filled(slot)) continue;
    const Said said{x, slot};
    const auto target = [&](int field) { return x[3][{slot / 3, slot % 3, field}]; };
    for (int i = 0; i < 4; ++i) sums[i / 2] += magnitude(said.box(i) - target(i)) / 2;
    for (int i = 0; i < 5; ++i)
      sums[i < 2 ? 2 : 3] += magnitude(said.attribute(i) - target(4 + i)) / (i < 2 ? 2 : 3);
    sums[4] += said.cross_entropy(5, 12, target(9)) +
               magnitude(said.attribute(17 + int(target(9).value())) - target(10));
    sums[7] += 1;
    for (int bin = 0; bin < 2; ++bin) {
      sums[5] += said.cross_entropy(29 + 2 * bin, 2, target(12 + bin));
      for (int64_t point = 0; point < 49; ++point) {
        const auto [i, j] = std::div(point, int64_t{7});
        const auto wanted = [&](int field) { return x[4][{slot, point, bin, field}]; };
        sums[5] += target(12 + bin) *
                   laplace(said.depth(bin, i, j) - target(11), said.doubt(bin, i, j)) / 98;
        sums[6] +=
            wanted(2) *
            (laplace(logistic(said.head(0, bin, i, j)) - wanted(0), said.head(2, bin, i, j), 40) +
             laplace(said.head(1, bin, i, j) - wanted(1), said.head(3, bin, i, j)));
        sums[8] += wanted(2);
      }
    }
  }
  return result;
}

std::array<double, 14> decoded(Ref x, int64_t slot) {
  const Said said{x, slot};
  const auto attribute = [&](int channel) { return said.attribute(channel).value(); };
  const int bin = int(attribute(32) - attribute(31) > attribute(30) - attribute(29));
  double sum = 0;
  double weights = 0;
  for (int point = 0; point < 49; ++point) {
    const double weight = std::exp(-std::exp(said.doubt(bin, point / 7, point % 7).value() / 2));
    sum += weight * said.depth(bin, point / 7, point % 7).value();
    weights += weight;
  }
  int heading = 0;
  for (int i = 1; i < 12; ++i) heading = attribute(5 + i) > attribute(5 + heading) ? i : heading;
  double alpha = heading * kPi / 6 + attribute(17 + heading);
  if (alpha > kPi) alpha -= 2 * kPi;
  const std::array scale{said.view.shown.width() / double{kGrid.width},
                         said.view.shown.height() / double{kGrid.height}};
  const auto corner = [&](int i) { return said.corner(i).value() * scale.at(i % 2); };
  const auto [column, row] = cell_of(slot);
  const kernels::Camera& c = said.camera;
  const double z = sum / weights;
  const double h = attribute(2);
  return {
      double(kSlots[2 * slot + 1]),
      alpha,
      corner(0),
      corner(1),
      corner(2),
      corner(3),
      h,
      attribute(3),
      attribute(4),
      ((double(column) + attribute(0)) * scale[0] - c.cx) * z / c.fx - c.origin.x - c.up.x * h / 2,
      ((double(row) + attribute(1)) * scale[1] - c.cy) * z / c.fy - c.origin.y - c.up.y * h / 2,
      z - c.up.z * h / 2,
      std::remainder(alpha + std::atan2((corner(0) + corner(2)) / 2 - c.cx, c.fx), 2 * kPi),
      std::min({h, attribute(3), attribute(4)}) < 0
          ? 0
          : clamped_score(x[3][{slot / 3, 0, row, column, kSlots[2 * slot + 1]}]).value()};
}

Tensor highest_peaks(const Tensor& logits, int slots, bool keeps_ties, int skipped = 0) {
  const auto [rows, columns] = std::pair{logits.shape[2], logits.shape[3]};
  std::vector<std::vector<std::tuple<double, int64_t, int64_t>>> peaks(logits.shape[0]);
  tabulate(logits.shape, [&](const Shape& at) {
    bool is_peak = true;
    for (int64_t y = std::max<int64_t>(at[2] - 1, 0); y < std::min(at[2] + 2, rows); ++y) {
      for (int64_t x = std::max<int64_t>(at[3] - 1, 0); x < std::min(at[3] + 2, columns); ++x) {
        const double excess = logits[{at[0], 0, y, x, at[4]}].value() - logits[at].value();
        if (excess > 0 || (excess == 0 && !keeps_ties && std::pair{y, x} < std::pair{at[2], at[3]}))
          is_peak = false;
      }
    }
    if (is_peak) peaks[at[0]].emplace_back(-logits[at].value(), at[4], at[2] * columns + at[3]);
    return 0;
  });
  for (auto& own : peaks) {
    std::ranges::sort(own);
    own.erase(own.begin(), own.begin() + skipped);
  }
  return tabulate({logits.shape[0], slots, 2}, [&](const Shape& at) {
    if (at[1] >= std::ssize(peaks[at[0]])) return at[2] == 0 ? -1.0 : 0.0;
    const auto [height, kind, cell] = peaks[at[0]][at[1]];
    return double(at[2] == 0 ? cell : kind);
  });
}

class Rows {
 public:
  Rows() {
    add_maps();
    add_alignments();
    add_peaks();
    add_slot_norm();
    add_regions();
    add_heat_losses();
    add_objects();
  }

  std::vector<OpCase> rows;

 private:
  OpInput maps(const Shape& shape, float mean = 0, float spread = 1, bool has_gradient = true) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, true, has_gradient};
  }
  OpInput floats(const Shape& shape, float mean = 0, float spread = 1) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, false, true};
  }
  // Two are so low that the floors of the zoom apply.
  OpInput boxes() {
    OpInput input = maps({6, 1, 1, 1, 4}, 2, 1.5F);
    input.values.values<float>()[2 * 4 + 3] = 5 / 512.F;
    input.values.values<float>()[3 * 4 + 3] = 11 / 512.F;
    return input;
  }

  void add_maps() {
    rows.push_back({"depthwise_upsample",
                    {maps({2, 1, 3, 5, 11}), floats({16, 11})},
                    [](In x, DType) { return emit(ops::DepthwiseConvTranspose{}, x[0], x[1]); },
                    [](Ref x) { return transposed_depthwise(x[0], x[1]); }});
    rows.push_back({"spatial_mean",
                    {maps({3, 1, 7, 7, 11}, 1)},
                    [](In x, DType) { return emit(ops::GlobalAvgPool{}, x[0]); },
                    [](Ref x) {
                      return tabulate({3, 1, 1, 1, 11}, [&](const Shape& at) {
                        Real sum;
                        for (int i = 0; i < 49; ++i)
                          sum += x[0][{at[0], 0, i / 7, i % 7, at[4]}] / 49;
                        return sum;
                      });
                    }});
    rows.push_back({"cell_windows_twice",
                    {maps({2, 1, 9, 14, 16})},
                    [](In x, DType) {
                      return emit(ops::Add{}, emit(ops::CellWindows{}, x[0], slots_in(x)),
                                  emit(ops::CellWindows{}, x[0], slots_in(x)));
                    },
                    [](Ref x) { return reference::scale(windows(x[0]), 2); },
                    2});
  }

  void add_alignments() {
    // Inside, under a pixel, reversed, over each edge, far beyond the map, and off it.
    const OpInput corners{HostTensor::of<float>(
        {1.3F, 2.1F,  9.7F,   6.4F,   4.2F,   4.6F,  4.5F, 4.7F,  8.1F,  7.3F, 3.3F,
         2.2F, -3.6F, -2.3F,  5.2F,   3.1F,   17.3F, 6.7F, 25.1F, 12.9F, 0,    0,
         21,   10,    -40.3F, -30.1F, 110.7F, 90.4F, -8,   -8,    -8,    -8},
        {2, 4, 4})};
    rows.push_back({"roi_align",
                    {maps({2, 1, 11, 22, 3}), corners},
                    [](In x, DType) { return emit(ops::RoiAlign{}, x[0], x[1]); },
                    [](Ref x) { return roi_align(x[0], x[1]); }});
    rows.push_back(
        {"roi_align_wide_twice",
         {maps({1, 1, 4, 5, 75}), {HostTensor::of<float>({0.4F, -0.7F, 4.6F, 3.2F}, {1, 1, 4})}},
         [](In x, DType) {
           return emit(ops::Add{}, emit(ops::RoiAlign{}, x[0], x[1]),
                       emit(ops::RoiAlign{}, x[0], x[1]));
         },
         [](Ref x) { return reference::scale(roi_align(x[0], x[1]), 2); },
         2});
  }

  void add_peaks() {
    // Three rounds with many ties, and one round with fewer peaks than slots.
    for (const auto& [shape, slots, ties] : {std::tuple{Shape{1, 1, 30, 47, 3}, 250, true},
                                             {{2, 1, 23, 25, 2}, 50, false},
                                             {{2, 1, 3, 4, 9}, 60, true}}) {
      OpInput logits = maps(shape, -1, 3, false);
      for (float& value : logits.values.values<float>()) value = std::round(8 * value) / 8;
      rows.push_back(
          {fmt::format("pick_{}_peaks", slots),
           {logits},
           [slots, ties](In x, DType) { return emit(ops::TopKPeaks{slots, ties}, x[0]); },
           [slots, ties](Ref x) { return highest_peaks(x[0], slots, ties); }});
      if (slots > 50) continue;
      rows.push_back({"pick_peaks_after_the_first",
                      {logits},
                      [slots, ties](In x, DType) {
                        return emit(ops::TopKPeaks{slots, ties}, x[0],
                                    emit(ops::TopKPeaks{1, ties}, x[0]));
                      },
                      [slots, ties](Ref x) { return highest_peaks(x[0], slots, ties, 1); }});
    }
  }

  void add_slot_norm() {
    rows.push_back({"slot_moments",
                    {maps({6, 1, 2, 3, 11}, 40, 2, false)},
                    [](In x, DType) { return emit(ops::SlotMoments{}, x[0], slots_in(x)); },
                    [](Ref x) {
                      return tabulate({1, 3, 11}, [&](const Shape& at) {
                        const auto mean = [&](const auto& f) {
                          Real sum;
                          for (int i = 0; i < 36; ++i)
                            sum += filled(i / 6) ? f(x[0][{i / 6, 0, i / 3 % 2, i % 3, at[2]}]) / 24
                                                 : 0;
                          return sum;
                        };
                        const Real centre = mean([](Real v) { return v; });
                        return std::array<Real, 3>{
                            centre, mean([&](Real v) { return (v - centre) * (v - centre); }), 24}
                            .at(at[1]);
                      });
                    }});
    rows.push_back({"clear_empty_slots",
                    {maps({6, 1, 2, 3, 11})},
                    [](In x, DType) { return emit(ops::ClearEmptySlots{}, x[0], slots_in(x)); },
                    [](Ref x) {
                      return tabulate(x[0].shape, [&](const Shape& at) {
                        return filled(at[0]) ? x[0][at] : 0;
                      });
                    }});
  }

  void add_regions() {
    OpInput fixed = boxes();
    fixed.has_gradient = false;
    rows.push_back({"region_corners",
                    {fixed},
                    [](In x, DType) { return emit(ops::RegionCorners{kGrid}, x[0], slots_in(x)); },
                    [](Ref x) {
                      const std::vector said{x[0], x[0], x[0]};
                      return tabulate({2, 3, 4}, [&](const Shape& at) {
                        const int64_t slot = 3 * at[0] + at[1];
                        return filled(slot) ? Said{said, slot}.corner(int(at[2])) : -8;
                      });
                    }});
    rows.push_back({"region_context",
                    {maps({2, 1, 7, 7, 8}), boxes()},
                    [](In x, DType) {
                      return emit(ops::RegionContext{kGrid, 7}, x[0], x[1], slots_in(x),
                                  views_in(x));
                    },
                    [](Ref x) {
                      const std::vector said{x[1], x[1], x[1]};
                      return tabulate({6, 1, 7, 7, 17}, [&](const Shape& at) -> Real {
                        if (!filled(at[0])) return 0;
                        if (at[4] < 8) return x[0][{at[0] / 3, 0, at[2], at[3], at[4]}];
                        if (at[4] < 10)
                          return Said{said, at[0]}.ray(int(at[4] - 8), at[11 - at[4]]);
                        return at[4] - 10 == kSlots[2 * at[0] + 1];
                      });
                    }});
  }

  void add_heat_losses() {
    OpInput targets = floats({2, 1, 5, 6, 11}, 0.5F, 0.49F);
    targets.has_gradient = false;
    for (float& value : targets.values.values<float>()) value = random_() % 6 == 0 ? 1 : value;
    rows.push_back({"focal_loss",
                    {maps({2, 1, 5, 6, 11}, 0, 11), targets},
                    [](In x, DType) { return emit(ops::FocalLoss{}, x[0], x[1]); },
                    [](Ref x) {
                      Tensor sums({1, 1, 1, 1, 2});
                      for (size_t i = 0; i < x[0].values.size(); ++i) {
                        const Real p = clamped_score(x[0].values[i]);
                        const double t = x[1].values[i].value();
                        sums.values[0] += t == 1 ? (p - 1) * (1 - p) * log(p)
                                                 : -std::pow(1 - t, 4) * p * p * log(1 - p);
                        sums.values[1] += t == 1;
                      }
                      return sums;
                    }});
    for (const bool empty : {false, true}) {
      OpInput sums = floats({1, 1, 1, 1, 11}, 5, 3);
      if (empty) std::ranges::fill(sums.values.values<float>(), 0.F);
      if (empty) sums.values.values<float>()[9] = 3;
      OpInput weights = floats({7}, 0.5F, 0.5F);
      weights.has_gradient = false;
      rows.push_back({empty ? "weigh_no_objects" : "weigh_terms",
                      {sums, weights},
                      [](In x, DType) { return emit(ops::WeighTerms{}, x[0], x[1]); },
                      [](Ref x) {
                        const std::vector<Real>& w = x[1].values;
                        const auto mean = [&](int sum, int count) {
                          return x[0].values[sum] / std::max(x[0].values[count].value(), 1.0);
                        };
                        return tabulate({1}, [&](const Shape&) {
                          return w[0] * mean(9, 10) + w[1] * mean(0, 7) + w[2] * mean(1, 7) +
                                 w[3] * 10 * mean(2, 7) + w[4] * 10 * mean(3, 7) +
                                 w[5] * mean(4, 7) + w[6] * 10 * (mean(5, 7) + mean(6, 8));
                        });
                      }});
    }
  }

  void add_objects() {
    std::vector heads{maps({6, 1, 7, 7, 8}, 0, 2), maps({6, 1, 1, 1, 33}, 1, 1.5F), boxes()};
    OpInput targets{random_tensor(ops::slot_targets_type(kGrid).shape, random_, 1, 2)};
    for (int64_t slot = 0; slot < 6; ++slot) {
      const auto own = targets.values.values<float>().subspan(slot * targets.values.shape()[2]);
      std::ranges::copy(
          std::array{float(2 * slot), 0.1F, 25 + float(slot), float(slot % 2), float(slot < 5)},
          &own[9]);
    }
    OpInput depth_targets{random_tensor({6, 49, 2, 3}, random_, 0.5F, 0.5F)};
    for (int i = 2; i < 6 * 49 * 6; i += 3)
      depth_targets.values.values<float>()[i] = float(random_() % 2);
    rows.push_back({"object_loss",
                    {heads[0], heads[1], heads[2], targets, depth_targets},
                    [](In x, DType) {
                      return emit(ops::ObjectLoss{{kGrid, kBins}}, x[0], x[1], x[2], slots_in(x),
                                  views_in(x), x[3], x[4]);
                    },
                    object_sums});

    heads.push_back(maps({2, 1, 9, 14, 3}, 0, 3));
    for (OpInput& head : heads) head.has_gradient = false;
    rows.push_back({"decode_objects", heads,
                    [](In x, DType) {
                      return emit(ops::DecodeObjects{{kGrid, kBins}}, x[0], x[1], x[2], slots_in(x),
                                  views_in(x), x[3]);
                    },
                    [](Ref x) {
                      Tensor found({2, 3, 14});
                      for (int64_t slot = 0; slot < 6; ++slot) {
                        if (filled(slot))
                          std::ranges::copy(decoded(x, slot), &found.values[14 * slot]);
                      }
                      return found;
                    }});
  }

  std::mt19937 random_{5};
};

}  // namespace detection_ops

std::vector<OpCase> detection_rows() { return detection_ops::Rows().rows; }

}  // namespace ingot::test
