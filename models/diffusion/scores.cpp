#include "models/diffusion/scores.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/core/interpolation.h"

namespace ingot::diffusion {
namespace {

using Plane = std::vector<double>;

Plane channel_of(const Picture& picture, int channel) {
  Plane plane(picture.pixels.size());
  std::ranges::transform(picture.pixels, plane.begin(),
                         [&](auto& pixel) { return pixel[channel]; });
  return plane;
}

Plane product(Plane a, const Plane& b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies<>());
  return a;
}

Plane smoothed(Plane plane, const Picture& shape, double stddev, int reach) {
  std::vector<double> taps;
  double total = 0;
  for (int i = -reach; i <= reach; ++i)
    total += taps.emplace_back(std::exp(-i * i / (2 * stddev * stddev)));
  for (const int axis : {1, 2}) {
    Plane next(plane.size());
    for (int64_t pixel = 0; pixel < std::ssize(plane); ++pixel) {
      const kernels::Line line({1, shape.height, shape.width}, axis, pixel);
      for (int i = -reach; i <= reach; ++i)
        next[pixel] += taps[i + reach] * plane[line.voxel(line.mirrored_with_ends(line.at + i))];
      next[pixel] /= total;
    }
    plane = std::move(next);
  }
  return plane;
}

}  // namespace

double psnr(const Picture& a, const Picture& b) {
  double squares = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) {
    for (int c = 0; c < 3; ++c) squares += std::pow(a.pixels[i][c] - b.pixels[i][c], 2);
  }
  return -10 * std::log10(std::max(squares / (3 * 255 * 255 * double(a.pixels.size())), 1e-10));
}

double ssim(const Picture& a, const Picture& b) {
  constexpr int kReach = 5;
  constexpr double kOfMeans = 0.01 * 255 * 0.01 * 255;
  constexpr double kOfVariances = 0.03 * 255 * 0.03 * 255;
  const auto local_mean = [&](const Plane& plane) { return smoothed(plane, a, 1.5, kReach); };
  double sum = 0;
  int64_t count = 0;
  for (int channel = 0; channel < 3; ++channel) {
    const Plane x = channel_of(a, channel);
    const Plane y = channel_of(b, channel);
    const std::array means{local_mean(x), local_mean(y), local_mean(product(x, x)),
                           local_mean(product(y, y)), local_mean(product(x, y))};
    for (int row = kReach; row < a.height - kReach; ++row) {
      for (int column = kReach; column < a.width - kReach; ++column, ++count) {
        const auto at = [&](int which) { return means[which][size_t(row) * a.width + column]; };
        const double cross = at(0) * at(1);
        const double squares = at(0) * at(0) + at(1) * at(1);
        sum += (2 * cross + kOfMeans) * (2 * (at(4) - cross) + kOfVariances) /
               ((squares + kOfMeans) * (at(2) + at(3) - squares + kOfVariances));
      }
    }
  }
  return count > 0 ? sum / double(count) : NAN;
}

Picture blurred(const Picture& picture, double stddev) {
  Picture result = picture;
  for (int channel = 0; channel < 3; ++channel) {
    const Plane plane =
        smoothed(channel_of(picture, channel), picture, stddev, int(std::lround(4 * stddev)));
    for (size_t i = 0; i < plane.size(); ++i)
      result.pixels[i][channel] = uint8_t(std::lround(plane[i]));
  }
  return result;
}

}  // namespace ingot::diffusion
