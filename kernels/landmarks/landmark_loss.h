// The landmark loss and its gradient, as functions of each heat map's moments. STAR (Zhou et al.,
// 2023) measures the error along the principal axes of the map's covariance, and so penalises it
// less along the longer axis.
#pragma once

#include "kernels/landmarks/heat_maps.h"

namespace ingot::kernels {

struct LandmarkParams {
  enum class Form : uint8_t {
    star,        // the sum over the axes of distance(error) / stddev
    older_star,  // distance(error / stddev), of both axes together
    plain,       // distance(error), without the covariance
  };
  // `wing` is only for `older_star`.
  enum class Distance : uint8_t { smooth_l1, l1, l2, wing };

  Form form = Form::star;
  Distance distance = Distance::smooth_l1;
  double variance_weight = 1;
};

using Pair = std::array<double, 2>;

// A heat map's unbiased covariance [[a, b], [b, c]], and its eigendecomposition in closed form.
struct Covariance {
  static constexpr double kEpsilon = 1e-5;
  double divisor, a, b, c;
  double half_gap;  // half the difference of the two variances
  Pair variances;   // the smaller along (-sine, cosine), then the larger along (cosine, sine)
  double cosine, sine;

  // `moments` points at one map's mass, and its rows are `pitch` apart.
  HOST_DEVICE Covariance(const float* moments, int64_t pitch) {
    const double total = (moments[0] == 0 ? 0 : 1) + kEpsilon;
    divisor = total - (moments[MapMoment::kSquares * pitch] + kEpsilon) / total;
    a = moments[MapMoment::kXX * pitch] / divisor;
    b = moments[MapMoment::kXY * pitch] / divisor;
    c = moments[MapMoment::kYY * pitch] / divisor;
    half_gap = sqrt((a - c) * (a - c) / 4 + b * b);
    variances = {std::max((a + c) / 2 - half_gap, 0.0), (a + c) / 2 + half_gap};
    const double angle = half_gap > 0 ? atan2(2 * b, a - c) / 2 : 0;
    cosine = cos(angle);
    sine = sin(angle);
  }
};

struct ValueAndSlope {
  double value, slope;
};

HOST_DEVICE ValueAndSlope distance_of(double z, LandmarkParams::Distance distance) {
  using Distance = LandmarkParams::Distance;
  constexpr double kKnee = 0.01;
  const double size = fabs(z);
  const double sign = double(z > 0) - double(z < 0);
  if (distance == Distance::l1) return {size, sign};
  if (distance == Distance::l2) return {z * z, 2 * z};
  if (distance == Distance::smooth_l1)
    return size < kKnee ? ValueAndSlope{z * z / (2 * kKnee), z / kKnee}
                        : ValueAndSlope{size - kKnee / 2, sign};
  constexpr double kShortest = 1e-3;
  if (size < kShortest) return {kKnee * log1p(kShortest / 2), 0};
  if (size < kKnee) return {kKnee * log1p(size / 2), sign * kKnee / (2 + size)};
  return {size - kKnee + kKnee * log1p(kKnee / 2), sign};
}

struct PairDistance {
  double value;
  Pair slopes;

  // As upstream, l1 and l2 are means over the two components, and the others apply to the length.
  HOST_DEVICE static PairDistance of(const Pair& z, LandmarkParams::Distance distance) {
    if (distance == LandmarkParams::Distance::l1 || distance == LandmarkParams::Distance::l2) {
      const ValueAndSlope first = distance_of(z[0], distance);
      const ValueAndSlope second = distance_of(z[1], distance);
      return {(first.value + second.value) / 2, {first.slope / 2, second.slope / 2}};
    }
    const double length = sqrt(z[0] * z[0] + z[1] * z[1]);
    const auto [value, slope] = distance_of(length, distance);
    const double each = length > 0 ? slope / length : 0;
    return {value, {each * z[0], each * z[1]}};
  }
};

struct LandmarkTerm {
  double loss = 0;
  std::array<double, MapMoment::kCount> d_moment{};
};

HOST_DEVICE LandmarkTerm star_term(const LandmarkParams& params, const Covariance& covariance,
                                   const Pair& error) {
  const double cs = covariance.cosine;
  const double sn = covariance.sine;
  const Pair along{cs * error[1] - sn * error[0], cs * error[0] + sn * error[1]};
  const Pair scale{1 / sqrt(covariance.variances[0] + Covariance::kEpsilon),
                   1 / sqrt(covariance.variances[1] + Covariance::kEpsilon)};
  const bool older = params.form == LandmarkParams::Form::older_star;
  const PairDistance whole =
      older ? PairDistance::of({scale[0] * along[0], scale[1] * along[1]}, params.distance)
            : PairDistance{};

  LandmarkTerm term{whole.value};
  Pair d_along;
  Pair d_variance;
  UNROLL
  for (int i = 0; i < 2; ++i) {
    const ValueAndSlope own =
        older ? ValueAndSlope{0, whole.slopes[i]} : distance_of(along[i], params.distance);
    const double d_scale = older ? own.slope * along[i] : own.value;
    term.loss += scale[i] * own.value + params.variance_weight * covariance.variances[i];
    d_along[i] = scale[i] * own.slope;
    d_variance[i] = (covariance.variances[i] > 0 ? params.variance_weight : 0) -
                    scale[i] * scale[i] * scale[i] * d_scale / 2;
  }

  // The gradient through the axes' angle. It is zero for an isotropic map, whose axes are
  // arbitrary.
  const double d_angle =
      covariance.half_gap < 1e-12
          ? 0
          : (d_along[1] * along[0] - d_along[0] * along[1]) / (2 * covariance.half_gap);
  const double d_a = d_variance[0] * sn * sn + d_variance[1] * cs * cs - d_angle * sn * cs;
  const double d_b = 2 * (d_variance[1] - d_variance[0]) * sn * cs + d_angle * (cs * cs - sn * sn);
  const double d_c = d_variance[0] * cs * cs + d_variance[1] * sn * sn + d_angle * sn * cs;
  term.d_moment[MapMoment::kX] = sn * d_along[0] - cs * d_along[1];
  term.d_moment[MapMoment::kY] = -cs * d_along[0] - sn * d_along[1];
  term.d_moment[MapMoment::kXX] = d_a / covariance.divisor;
  term.d_moment[MapMoment::kXY] = d_b / covariance.divisor;
  term.d_moment[MapMoment::kYY] = d_c / covariance.divisor;
  term.d_moment[MapMoment::kSquares] =
      (d_a * covariance.a + d_b * covariance.b + d_c * covariance.c) / covariance.divisor /
      (1 + Covariance::kEpsilon);
  return term;
}

// The loss summed over all landmarks, times `scale`. Given `dy`, it runs backward, and writes the
// moments' gradient to `result`.
struct LandmarkLoss {
  static constexpr std::string_view name = "landmark_loss";
  LandmarkParams params;
  int samples;
  int real_channels;
  double scale;
  float* result;
  const float* moments;
  const float* targets;  // [samples, x and y, channels]
  const float* dy;

  HOST_DEVICE int channels() const { return round_up(real_channels, kChannelPack); }
  HOST_DEVICE int64_t first_moment(int64_t item) const {
    return MapMoment::index(channels(), int(item) / channels(), 0, int(item) % channels());
  }
  HOST_DEVICE LandmarkTerm term(int64_t item) const {
    const int64_t pitch = channels();
    if (item % pitch >= real_channels) return {};
    const float* own = moments + first_moment(item);
    const float* target = targets + item / pitch * pitch + item;
    const Pair error{double{target[0]} - own[MapMoment::kX * pitch],
                     double{target[pitch]} - own[MapMoment::kY * pitch]};
    if (params.form != LandmarkParams::Form::plain) return star_term(params, {own, pitch}, error);
    const auto [value, slopes] = PairDistance::of(error, params.distance);
    return {value, {0, -slopes[0], -slopes[1]}};
  }
};

}  // namespace ingot::kernels
