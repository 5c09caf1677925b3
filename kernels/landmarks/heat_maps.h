// The moments of a heat map, treated as a probability distribution over a grid that runs from -1 to
// 1 between the centres of its outer pixels. The map is a product of up to three tensors, and that
// product is never stored.
#pragma once

#include <cmath>

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct MapGrid {
  struct Place {
    float x, y;
  };
  int height, width;

  HOST_DEVICE Place at(int64_t row) const {
    const int line = int(row) / width;
    return {float(int(row) - line * width) * (2 / float(width - 1)) - 1,
            float(line % height) * (2 / float(height - 1)) - 1};
  }
};

// CoordConv's channels: y, x and the distance from the centre. Given a `gate`, two more channels
// hold y and x where `gate_channel` is above `threshold`, and 0 elsewhere.
struct CoordChannels {
  static constexpr std::string_view name = "coord_channels";
  DType dtype;
  Extent extent;
  MapGrid grid;
  Rows y;
  Rows gate;
  int gate_channel;
  float threshold;
};

// The rows of a moments tensor [samples, kCount, channels]. With p = map / mass, they are the mass,
// the mean of p, its central second moments, and the sum of p^2. All are zero for an empty map.
struct MapMoment {
  enum Row : uint8_t { kMass, kX, kY, kXX, kXY, kYY, kSquares, kCount };
  static constexpr float kMinMass = 1e-6F;

  HOST_DEVICE static int64_t index(int channels, int sample, int row, int channel) {
    return (int64_t{sample} * kCount + row) * channels + channel;
  }
};

// The map is heat * points * (attention + its bias). The last factor, or the last two, may be null.
struct MapFactors {
  Rows heat, points, attention;
};

struct MapMoments {
  static constexpr std::string_view name = "map_moments";
  DType dtype;
  Extent extent;
  MapGrid grid;
  MapFactors factors;
  const float* attention_bias;
  float* moments;

  HOST_DEVICE float* at(int sample, int row, int channel) const {
    return moments + MapMoment::index(extent.channels, sample, row, channel);
  }
};

// Writes the gradient of `heat`, and of each other factor that is not null in `grads`.
struct MapMomentsGrad : MapMoments {
  static constexpr std::string_view name = "map_moments_grad";
  const float* moments_grad;
  MapFactors grads;
};

}  // namespace ingot::kernels
