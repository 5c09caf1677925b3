// A heat map as a distribution over a grid that runs from -1 to 1 between its outer pixels'
// centres. The map is a product of up to three tensors, which is never stored.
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

// CoordConv's channels: y, x and the distance from the centre. With a gate, also y and x where that
// one channel is above `threshold`, and 0 elsewhere.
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

// The rows of a tensor [samples, kCount, channels]. With p the map over its mass, they are the
// mean, the second moments about it, and the sum of p squared. An empty map has zeros for all of
// these.
struct MapMoment {
  enum Row : uint8_t { kMass, kX, kY, kXX, kXY, kYY, kSquares, kCount };
  static constexpr float kMinMass = 1e-6F;

  HOST_DEVICE static int64_t index(int channels, int sample, int row, int channel) {
    return (int64_t{sample} * kCount + row) * channels + channel;
  }
};

// heat * points * (attention + its bias). The last factor, or the last two, may be absent.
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

// The gradients of those factors that are wanted, from that of the moments.
struct MapMomentsGrad : MapMoments {
  static constexpr std::string_view name = "map_moments_grad";
  const float* moments_grad;
  MapFactors grads;
};

}  // namespace ingot::kernels
