// From a camera's frame to the network's input, in one interpolation.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/detection/camera.h"

namespace ingot::kernels {

// A frame is mirrored, cropped, and pasted on a black canvas, each about its principal point.
struct Canvas {
  int mirror_first, mirror_end;  // the columns that are mirrored and kept; equal if none is
  int crop_left, crop_top, crop_width, crop_height;
  int paste_left, paste_top;
  int width, height;
  float zoom;  // its size, over the frame's

  static Canvas whole(int frame_width, int frame_height) {
    return {0, 0, 0, 0, frame_width, frame_height, 0, 0, frame_width, frame_height, 1};
  }
  HOST_DEVICE bool mirrors() const { return mirror_first != mirror_end; }
};

// One sample: a frame, where its parts lie on the device, and how it is changed.
struct FrameSample {
  Camera camera;
  int width, height;
  Canvas canvas;
  int first_object = 0, objects = 0;
  int64_t pixels_at = 0;   // in bytes
  int64_t depths_at = -1;  // likewise, of 256 times each pixel's depth; -1 if the boxes give it

  // The frame's pixel that a pixel of the canvas shows, or -1 if it is black.
  HOST_DEVICE int64_t source_of(int x, int y) const {
    x -= canvas.paste_left;
    y -= canvas.paste_top;
    if (!contains({1, canvas.crop_height, canvas.crop_width}, {0, y, x})) return -1;
    x += canvas.crop_left;
    if (canvas.mirrors()) {
      if (x < canvas.mirror_first || x >= canvas.mirror_end) return -1;
      x = canvas.mirror_first + canvas.mirror_end - 1 - x;
    }
    return int64_t{y + canvas.crop_top} * width + x;
  }
  HOST_DEVICE View view() const {
    const float left = float(canvas.crop_left - canvas.paste_left) - float(canvas.width % 2) / 2;
    const float top = float(canvas.crop_top - canvas.paste_top) - float(canvas.height % 2) / 2;
    return {camera,
            float(width),
            float(height),
            {left, top, left + float(canvas.width), top + float(canvas.height)}};
  }
};

// Resizes each canvas as OpenCV does, and normalises it. Upstream's order is blue, green and red,
// with ImageNet's statistics of red, green and blue.
struct WarpFrames {
  static constexpr std::string_view name = "warp_frames";
  static constexpr std::array<float, 3> kMean{0.485F, 0.456F, 0.406F};
  static constexpr std::array<float, 3> kStddev{0.229F, 0.224F, 0.225F};

  DType dtype;
  int samples, height, width;
  void* image;
  View* views;  // may be null
  const FrameSample* frame_samples;
  const uint8_t* bytes;
};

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
