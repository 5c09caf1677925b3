// Turns a camera frame into the network's input, in one interpolation.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/detection/camera.h"

namespace ingot::kernels {

// The augmentation of a frame: it is mirrored, cropped, and pasted on a black canvas, each about
// its principal point.
struct Canvas {
  int mirror_first, mirror_end;  // the range of columns to mirror and keep; empty for no mirror
  int crop_left, crop_top, crop_width, crop_height;
  int paste_left, paste_top;
  int width, height;
  float zoom;  // the canvas's size divided by the frame's

  static Canvas whole(int frame_width, int frame_height) {
    return {0, 0, 0, 0, frame_width, frame_height, 0, 0, frame_width, frame_height, 1};
  }
  HOST_DEVICE bool mirrors() const { return mirror_first != mirror_end; }
};

// One sample: a frame, the offsets of its data in device memory, and its augmentation.
struct FrameSample {
  Camera camera;
  int width, height;
  Canvas canvas;
  int first_object = 0, objects = 0;
  int64_t pixels_at = 0;   // in bytes
  int64_t depths_at = -1;  // in bytes, of a uint16 map of 256 * depth; -1 to use the 3D boxes

  // Returns the frame's pixel that a pixel of the canvas shows, or -1 where the canvas is black.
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

// Resizes each canvas bilinearly as OpenCV does, and normalises it. As upstream, the channels are
// in BGR order, although ImageNet's statistics are applied in RGB order.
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

}  // namespace ingot::kernels
