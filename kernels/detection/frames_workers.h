#pragma once

#include "kernels/detection/frames.h"

namespace ingot::kernels {

template <class T>
struct WarpFramesWorker {
  const WarpFrames& k;
  int sample;
  FrameSample frame_sample;

  HOST_DEVICE WarpFramesWorker(const WarpFrames& kernel, int plane)
      : k(kernel), sample(plane), frame_sample(k.frame_samples[plane]) {}

  HOST_DEVICE static float on_canvas(int at, int size, int canvas) {
    const float centre = (float(at) + 0.5F) * (float(canvas) / float(size)) - 0.5F;
    return fminf(fmaxf(centre, 0), float(canvas - 1));
  }
  HOST_DEVICE void operator()(int64_t pixel) const {
    if (pixel == 0 && k.views) k.views[sample] = frame_sample.view();
    const Point2 at{on_canvas(int(pixel) % k.width, k.width, frame_sample.canvas.width),
                    on_canvas(int(pixel) / k.width, k.height, frame_sample.canvas.height)};
    Float8 colour{};
    UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int x = int(at.x) + corner % 2;
      const int y = int(at.y) + corner / 2;
      const int64_t source = frame_sample.source_of(x, y);
      if (source < 0) continue;
      const float weight = (1 - fabsf(at.x - float(x))) * (1 - fabsf(at.y - float(y)));
      UNROLL
      for (int c = 0; c < 3; ++c)
        colour[c] += weight * float(k.bytes[frame_sample.pixels_at + 3 * source + 2 - c]);
    }
    constexpr std::array kMean = WarpFrames::kMean;
    constexpr std::array kStddev = WarpFrames::kStddev;
    UNROLL
    for (int c = 0; c < 3; ++c) colour[c] = (rintf(colour[c]) / 255 - kMean[c]) / kStddev[c];
    store8(static_cast<T*>(k.image) + (int64_t{sample} * k.height * k.width + pixel) * kChannelPack,
           colour);
  }
};

template <class T>
void run(auto& on, const WarpFrames& k) {
  map_planes<WarpFramesWorker<T>>(on, k, k.samples, int64_t{k.height} * k.width);
}

}  // namespace ingot::kernels
