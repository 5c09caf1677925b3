// From each heat map's moments to its landmark's loss, and back. STAR (Zhou et al., 2023) measures
// the error along the axes of the map's covariance, and forgives it along the longer one.
#pragma once

#include "kernels/landmarks/heat_maps.h"

namespace ingot::kernels {

struct LandmarkParams {
  enum class Form : uint8_t {
    star,        // each axis's distance, over that axis's deviation
    older_star,  // the distance of the error, once each axis is divided by its deviation
    plain,       // the distance of the error
  };
  // The last is for the older form alone.
  enum class Distance : uint8_t { smooth_l1, l1, l2, wing };

  Form form = Form::star;
  Distance distance = Distance::smooth_l1;
  double variance_weight = 1;
};

using Pair = std::array<double, 2>;

// A heat map's unbiased covariance [[a, b], [b, c]], and its axes in closed form.
struct Covariance {
  static constexpr double kEpsilon = 1e-5;
  double divisor, a, b, c;
  double half_gap;  // between the two variances
  Pair variances;   // the smaller first, along (-sine, cosine), and then along (cosine, sine)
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

struct Sloped {
  double value, slope;
};

HOST_DEVICE Sloped distance_of(double z, LandmarkParams::Distance distance) {
  using Distance = LandmarkParams::Distance;
  constexpr double kKnee = 0.01;
  const double size = fabs(z);
  const double sign = double(z > 0) - double(z < 0);
  if (distance == Distance::l1) return {size, sign};
  if (distance == Distance::l2) return {z * z, 2 * z};
  if (distance == Distance::smooth_l1)
    return size < kKnee ? Sloped{z * z / (2 * kKnee), z / kKnee} : Sloped{size - kKnee / 2, sign};
  constexpr double kShortest = 1e-3;
  if (size < kShortest) return {kKnee * log1p(kShortest / 2), 0};
  if (size < kKnee) return {kKnee * log1p(size / 2), sign * kKnee / (2 + size)};
  return {size - kKnee + kKnee * log1p(kKnee / 2), sign};
}

struct PairDistance {
  double value;
  Pair slopes;

  // As upstream: l1 and l2 are means over the two parts, and the others are of the length.
  HOST_DEVICE static PairDistance of(const Pair& z, LandmarkParams::Distance distance) {
    if (distance == LandmarkParams::Distance::l1 || distance == LandmarkParams::Distance::l2) {
      const Sloped first = distance_of(z[0], distance);
      const Sloped second = distance_of(z[1], distance);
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
  std::array<double, MapMoment::kCount> by_moment{};
};

HOST_DEVICE LandmarkTerm star_term(const LandmarkParams& params, const Covariance& spread,
                                   const Pair& error) {
  const double cs = spread.cosine;
  const double sn = spread.sine;
  const Pair along{cs * error[1] - sn * error[0], cs * error[0] + sn * error[1]};
  const Pair scale{1 / sqrt(spread.variances[0] + Covariance::kEpsilon),
                   1 / sqrt(spread.variances[1] + Covariance::kEpsilon)};
  const bool older = params.form == LandmarkParams::Form::older_star;
  const PairDistance whole =
      older ? PairDistance::of({scale[0] * along[0], scale[1] * along[1]}, params.distance)
            : PairDistance{};

  LandmarkTerm term{whole.value};
  Pair by_along;
  Pair by_variance;
  UNROLL
  for (int i = 0; i < 2; ++i) {
    const Sloped own = older ? Sloped{0, whole.slopes[i]} : distance_of(along[i], params.distance);
    const double by_scale = older ? own.slope * along[i] : own.value;
    term.loss += scale[i] * own.value + params.variance_weight * spread.variances[i];
    by_along[i] = scale[i] * own.slope;
    by_variance[i] = (spread.variances[i] > 0 ? params.variance_weight : 0) -
                     scale[i] * scale[i] * scale[i] * by_scale / 2;
  }

  // A round map has no axes to turn.
  const double turn = spread.half_gap < 1e-12 ? 0
                                              : (by_along[1] * along[0] - by_along[0] * along[1]) /
                                                    (2 * spread.half_gap);
  const double by_a = by_variance[0] * sn * sn + by_variance[1] * cs * cs - turn * sn * cs;
  const double by_b = 2 * (by_variance[1] - by_variance[0]) * sn * cs + turn * (cs * cs - sn * sn);
  const double by_c = by_variance[0] * cs * cs + by_variance[1] * sn * sn + turn * sn * cs;
  term.by_moment[MapMoment::kX] = sn * by_along[0] - cs * by_along[1];
  term.by_moment[MapMoment::kY] = -cs * by_along[0] - sn * by_along[1];
  term.by_moment[MapMoment::kXX] = by_a / spread.divisor;
  term.by_moment[MapMoment::kXY] = by_b / spread.divisor;
  term.by_moment[MapMoment::kYY] = by_c / spread.divisor;
  term.by_moment[MapMoment::kSquares] = (by_a * spread.a + by_b * spread.b + by_c * spread.c) /
                                        spread.divisor / (1 + Covariance::kEpsilon);
  return term;
}

// The sum over all landmarks, times `scale`. Given `dy`, the result is instead the moments'
// gradient.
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
