// The hourglass's ops and the losses, with their references.
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/landmarks/adaptive_wing.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/pooling/pooling.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace landmark_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using reference::tabulate;
using reference::Tensor;
using Rule = kernels::LandmarkParams;

Real absolute(Real x) { return x.value() < 0 ? 0 - x : x; }
Real power(Real base, Real exponent) { return exp(exponent * log(base)); }
double on_grid(int64_t index, int64_t size) { return 2.0 * double(index) / double(size - 1) - 1; }

Tensor max_pool(const Tensor& x) {
  return tabulate({x.shape[0], x.shape[1], x.shape[2] / 2, x.shape[3] / 2, x.shape[4]},
                  [&](const Shape& at) {
                    std::vector<Real> block(4);
                    for (int i = 0; i < 4; ++i)
                      block[i] = x[{at[0], at[1], 2 * at[2] + i / 2, 2 * at[3] + i % 2, at[4]}];
                    return *std::ranges::max_element(block, {}, &Real::value);
                  });
}

Tensor add_upsampled(const Tensor& fine, const Tensor& coarse) {
  return tabulate(fine.shape, [&](const Shape& at) {
    return fine[at] + coarse[{at[0], at[1], at[2] / 2, at[3] / 2, at[4]}];
  });
}

// The sum over one map of weight(its value, x, y).
Real map_sum(const Tensor& maps, int64_t sample, int64_t point,
             const std::function<Real(Real, double, double)>& weight) {
  Real sum;
  for (int64_t y = 0; y < maps.shape[2]; ++y) {
    for (int64_t x = 0; x < maps.shape[3]; ++x)
      sum += weight(maps[{sample, 0, y, x, point}], on_grid(x, maps.shape[3]),
                    on_grid(y, maps.shape[2]));
  }
  return sum;
}

std::array<Real, 7> moments_of(const Tensor& maps, int64_t sample, int64_t point) {
  const Real mass = map_sum(maps, sample, point, [](Real m, double, double) { return m; });
  const auto mean = [&](const auto& f) {
    return map_sum(maps, sample, point,
                   [&](Real m, double x, double y) { return m / mass * f(m / mass, x, y); });
  };
  const Real mx = mean([](Real, double x, double) { return Real(x); });
  const Real my = mean([](Real, double, double y) { return Real(y); });
  return {mass,
          mx,
          my,
          mean([&](Real, double x, double) { return (x - mx) * (x - mx); }),
          mean([&](Real, double x, double y) { return (x - mx) * (y - my); }),
          mean([&](Real, double, double y) { return (y - my) * (y - my); }),
          mean([](Real p, double, double) { return p; })};
}

Real distance(Real z, Rule::Distance kind) {
  const Real size = absolute(z);
  if (kind == Rule::Distance::l1) return size;
  if (kind == Rule::Distance::l2) return z * z;
  if (kind == Rule::Distance::smooth_l1) return size.value() < 0.01 ? 50 * z * z : size - 0.005;
  return size.value() < 0.01 ? 0.01 * log(1 + size / 2) : size - (0.01 - 0.01 * std::log(1.005));
}

Real pair_distance(Real u, Real v, Rule::Distance kind) {
  if (kind == Rule::Distance::l1 || kind == Rule::Distance::l2)
    return (distance(u, kind) + distance(v, kind)) / 2;
  return distance(sqrt(u * u + v * v), kind);
}

// The eigenvectors are (b, eigenvalue - a), normalised, and so share nothing with the kernel's
// angle.
Real landmark_loss(const std::array<Real, 7>& m, Real target_x, Real target_y, const Rule& params) {
  const Real ex = target_x - m[1];
  const Real ey = target_y - m[2];
  if (params.form == Rule::Form::plain) return pair_distance(ex, ey, params.distance);
  const Real divisor = 1 + 1e-5 - (m[6] + 1e-5) / (1 + 1e-5);
  const auto [a, b, c] = std::array{m[3] / divisor, m[4] / divisor, m[5] / divisor};
  const Real root = sqrt((a + c) * (a + c) - 4 * (a * c - b * b));
  Real loss;
  std::vector<Real> scaled;
  for (const Real& value : {(a + c - root) / 2, (a + c + root) / 2}) {
    const Real along = (b * ex + (value - a) * ey) / sqrt(b * b + (value - a) * (value - a));
    scaled.push_back(along / sqrt(value + 1e-5));
    loss += params.variance_weight * value;
    if (params.form == Rule::Form::star)
      loss += distance(along, params.distance) / sqrt(value + 1e-5);
  }
  return params.form == Rule::Form::star
             ? loss
             : loss + pair_distance(scaled[0], scaled[1], params.distance);
}

Real adaptive_wing(const Tensor& maps, const Tensor& targets) {
  const Tensor terms = tabulate(maps.shape, [&](const Shape& at) {
    double largest = 0;
    for (int64_t y = std::max<int64_t>(at[2] - 1, 0); y <= std::min(at[2] + 1, maps.shape[2] - 1);
         ++y) {
      for (int64_t x = std::max<int64_t>(at[3] - 1, 0); x <= std::min(at[3] + 1, maps.shape[3] - 1);
           ++x)
        largest = std::max(largest, targets[{at[0], 0, y, x, at[4]}].value());
    }
    const Real gap = absolute(maps[at] - targets[at]);
    const Real a = 2.1 - targets[at];
    const Real slope = 14 * a * power(0.5, a - 1) / (1 + power(0.5, a));
    const Real loss = gap.value() == 0    ? Real(0)
                      : gap.value() < 0.5 ? 14 * log(1 + power(gap, a))
                                          : slope * (gap - 0.5) + 14 * log(1 + power(0.5, a));
    return loss * (largest >= 0.2 ? 11 : 1);
  });
  return std::accumulate(terms.values.begin(), terms.values.end(), Real()) /
         double(terms.values.size());
}

Tensor scalar(Real value) {
  return tabulate({1}, [&](const Shape&) { return value; });
}

class Rows {
 public:
  Rows() {
    add_activations();
    add_pools();
    add_moments();
    add_landmark_losses();
    add_adaptive_wings();
  }

  std::vector<OpCase> rows;

 private:
  OpInput maps(const Shape& shape, float mean = 0, float spread = 1, bool has_gradient = true) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, true, has_gradient};
  }
  OpInput floats(const Shape& shape, float mean, float spread, bool has_gradient = false) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, false, has_gradient};
  }

  void add_activations() {
    const Shape odd{2, 1, 5, 7, 11};
    rows.push_back({"sigmoid",
                    {maps(odd, 0, 2), floats({11}, 0, 1, true)},
                    [](In x, DType) { return emit(ops::Sigmoid{}, x[0], x[1]); },
                    [](Ref x) {
                      return tabulate(x[0].shape, [&](const Shape& at) {
                        return 1 / (1 + exp(0 - x[0][at] - x[1][{at[4]}]));
                      });
                    },
                    3});
    rows.push_back({"add_with_bias",
                    {maps(odd), maps(odd), floats({11}, 0, 1, true)},
                    [](In x, DType) { return emit(ops::AddWithBias{}, x[0], x[1], x[2]); },
                    [](Ref x) { return reference::add(reference::add(x[0], x[1]), x[2]); }});
    rows.push_back(
        {"batch_norm_beside_a_skip",
         {maps(odd), floats({11}, 1, 0.5F), floats({11}, 0, 1), floats({11}, 2, 1)},
         [](In x, DType) {
           const Value statistics =
               emit_list(ops::BatchStatistics{1e-5F, 0},
                         std::array{x[3], x[3], emit(ops::BatchMoments{}, x[0])});
           return emit(ops::Add{}, emit(ops::BatchNorm{1, false}, x[0], statistics, x[1], x[2]),
                       x[0]);
         },
         [](Ref x) { return reference::add(reference::batch_norm(x[0], x[1], x[2]), x[0]); },
         2});
    for (const bool gated : {false, true}) {
      rows.push_back(
          {fmt::format("coordinates_{}", gated),
           {maps(odd, 0, 1, false)},
           [=](In x, DType) {
             return emit(ops::CoordChannels{gated ? std::optional(0.05F) : std::nullopt}, x[0]);
           },
           [=](Ref in) {
             return tabulate({2, 1, 5, 7, gated ? 5 : 3}, [&](const Shape& at) {
               const double y = on_grid(at[2], 5);
               const double x = on_grid(at[3], 7);
               const auto open = double(in[0][{at[0], 0, at[2], at[3], 10}].value() > 0.05);
               return Real(
                   std::array{y, x, std::hypot(x, y) / std::sqrt(2), y * open, x * open}[at[4]]);
             });
           }});
    }
  }

  void add_pools() {
    for (const Shape& shape : {Shape{3, 1, 6, 10, 11}, Shape{1, 2, 2, 2, 264}}) {
      const Shape half{shape[0], shape[1], shape[2] / 2, shape[3] / 2, shape[4]};
      OpInput tied = maps(shape);
      for (float& value : tied.values.values<float>()) value = std::round(2 * value);
      rows.push_back({fmt::format("max_pool_{}", shape[4]),
                      {tied},
                      [](In x, DType) { return emit(ops::MaxPool{}, x[0]); },
                      [](Ref x) { return max_pool(x[0]); }});
      rows.push_back(
          {fmt::format("hourglass_{}", shape[4]),
           {maps(shape), maps(shape), floats({shape[4]}, 0, 1, true), maps(half),
            floats({shape[4]}, 0, 1, true)},
           [](In x, DType) {
             return emit_list(ops::AddUpsampled{},
                              std::array{x[0], x[1], x[2], emit(ops::MaxPool{}, x[0]), x[3], x[4]});
           },
           [](Ref x) {
             return add_upsampled(reference::add(reference::add(x[0], x[1]), x[2]),
                                  reference::add(reference::add(max_pool(x[0]), x[3]), x[4]));
           },
           2});
    }
  }

  void add_moments() {
    const Shape shape{2, 1, 6, 9, 11};
    for (const int inputs : {1, 2, 4}) {
      std::vector<OpInput> factors{maps(shape, 1), maps(shape, 0.5F, 0.5F), maps(shape, 0.5F, 0.5F),
                                   floats({11}, 0.5F, 0.5F)};
      factors.resize(inputs);
      rows.push_back({fmt::format("map_moments_{}", inputs), factors,
                      [=](In x, DType) {
                        if (inputs == 4) return emit(ops::MapMoments{}, x[0], x[1], x[2], x[3]);
                        return inputs == 2 ? emit(ops::MapMoments{}, x[0], x[1])
                                           : emit(ops::MapMoments{}, x[0]);
                      },
                      [=](Ref x) {
                        const Tensor fused = tabulate(shape, [&](const Shape& at) {
                          return x[0][at] * (inputs > 1 ? x[1][at] : 1) *
                                 (inputs > 2 ? x[2][at] + x[3][{at[4]}] : 1);
                        });
                        return tabulate({2, 7, 11}, [&](const Shape& at) {
                          return moments_of(fused, at[0], at[2])[at[1]];
                        });
                      }});
    }
  }

  void add_landmark_losses() {
    // Few pixels count, so that the maps are far from round. Some targets are within smooth L1's
    // knee.
    OpInput heat = maps({2, 1, 4, 5, 11});
    for (float& value : heat.values.values<float>())
      value = float(Bf16(std::pow(value, 4.F) + 0.01F));
    OpInput targets = floats({2, 2, 11}, 0, 0.8F);
    Tensor known(heat.values.shape());
    std::ranges::copy(as_doubles(heat.values), known.values.begin());
    for (int point = 0; point < 11; ++point) {
      for (const int axis : {0, 1})
        targets.values.values<float>()[axis * 11 + point] =
            float(moments_of(known, 0, point)[1 + axis].value() + 0.002 * (point + axis + 1));
    }
    for (const int form : {0, 1, 2}) {
      for (int kind = 0; kind < (form == 1 ? 4 : 3); ++kind) {
        const Rule params{Rule::Form(form), Rule::Distance(kind), 0.7};
        rows.push_back(
            {fmt::format("landmark_loss_{}_{}", form, kind),
             {heat, targets},
             [=](In x, DType) {
               return emit(ops::LandmarkLoss{params, 5}, emit(ops::MapMoments{}, x[0]), x[1]);
             },
             [=](Ref x) {
               Real sum;
               for (int64_t i = 0; i < 22; ++i)
                 sum += landmark_loss(moments_of(x[0], i / 11, i % 11), x[1][{i / 11, 0, i % 11}],
                                      x[1][{i / 11, 1, i % 11}], params);
               return scalar(sum / (5 * 11));
             }});
      }
    }
  }

  void add_adaptive_wings() {
    const Shape shape{2, 1, 9, 12, 11};
    OpInput targets = floats(shape, 0.5F, 0.5F);
    for (float& value : targets.values.values<float>())
      value = random_() % 12 == 0 ? value : float(random_() % 2) * value / 8;
    const auto loss = [](Value predictions, Value wanted) {
      return emit(ops::AdaptiveWing{2}, predictions,
                  emit(ops::MarkForeground{predictions.type().dtype}, wanted));
    };
    rows.push_back({"adaptive_wing",
                    {maps(shape, 0.5F, 0.5F), targets},
                    [=](In x, DType) { return loss(x[0], x[1]); },
                    [](Ref x) { return scalar(adaptive_wing(x[0], x[1])); }});
    rows.push_back(
        {"adaptive_wing_twice",
         {maps(shape, 0.5F, 0.5F), targets, floats(shape, 0.1F, 0.1F)},
         [=](In x, DType) { return emit(ops::Add{}, loss(x[0], x[1]), loss(x[0], x[2])); },
         [](Ref x) { return scalar(adaptive_wing(x[0], x[1]) + adaptive_wing(x[0], x[2])); },
         2});
  }

  std::mt19937 random_{3};
};

}  // namespace landmark_ops

std::vector<OpCase> landmark_rows() { return landmark_ops::Rows().rows; }

}  // namespace ingot::test
