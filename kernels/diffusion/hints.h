// Turns stored images into the denoiser's conditioning inputs (hints). As upstream, references are
// warped and lines are extracted at an image's original size, and only then resized.
#pragma once

#include "kernels/core/interpolation.h"
#include "kernels/diffusion/sampler.h"

namespace ingot::kernels {

struct StoredPicture {
  int64_t at;  // the offset of its first byte
  int width, height;

  HOST_DEVICE int64_t pixels() const { return int64_t{width} * height; }
};

// A thin-plate spline over the unit square. Its knots are the four corners and two points on the
// diagonal, and it displaces a point equally in x and in y.
struct ThinPlate {
  static constexpr int kKnots = 6;

  std::array<float, 2> diagonal;
  std::array<float, kKnots> weights;
  std::array<float, 3> affine;

  HOST_DEVICE float knot(int index, int axis) const {
    return index < 4 ? float(index >> axis & 1) : diagonal[index - 4];
  }
  HOST_DEVICE float bending(int index, float x, float y) const {
    const float across = x - knot(index, 0);
    const float down = y - knot(index, 1);
    const float squared = across * across + down * down;
    return squared * logf(sqrtf(squared) + 1e-6F);
  }
  HOST_DEVICE float operator()(float x, float y) const {
    float sum = affine[0] + affine[1] * x + affine[2] * y;
    UNROLL
    for (int i = 0; i < kKnots; ++i) sum += weights[i] * bending(i, x, y);
    return sum;
  }
};

// XDoG's two Gaussians, from the centre outwards.
struct LineFilter {
  static constexpr int kReach = 7;
  std::array<float, kReach + 1> narrow, wide;
};

// The images have three bytes per pixel, except a `line` that is already a drawing, which has one.
struct DiffusionSample {
  StoredPicture colour, line, reference;
  ThinPlate warp;
  LineFilter filter;
};

// Converts RGB to grey, with Pillow's rounding.
HOST_DEVICE uint8_t grey_of(const uint8_t* pixel) {
  return uint8_t((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16);
}

// The arguments of WarpReferences and XdogLines. `result` has space for `max_pixels` pixels per
// sample, of which each image fills as many as it has.
struct DiffusionSampleWork {
  int samples;
  int64_t max_pixels;
  uint8_t* result;
  const DiffusionSample* sources;
  const uint8_t* bytes;
};
struct WarpReferences : DiffusionSampleWork {
  static constexpr std::string_view name = "warp_references";
};
struct XdogLines : DiffusionSampleWork {
  static constexpr std::string_view name = "xdog_lines";
};

struct WarpReferencesWorker {
  const ThinPlate& warp;
  StoredPicture picture;
  const uint8_t* source;
  uint8_t* result;

  HOST_DEVICE WarpReferencesWorker(const WarpReferences& k, int sample)
      : warp(k.sources[sample].warp),
        picture(k.sources[sample].reference),
        source(k.bytes + picture.at),
        result(k.result + sample * k.max_pixels * kColours) {}

  // Returns the bicubic weights of pixels -1 to 2, with OpenCV's a = -0.75.
  HOST_DEVICE static std::array<float, 4> cubic(float fraction) {
    const auto near = [](float d) { return (1.25F * d - 2.25F) * d * d + 1; };
    const auto far = [](float d) { return -0.75F * (d - 1) * (d - 2) * (d - 2); };
    return {far(1 + fraction), near(fraction), near(1 - fraction), far(2 - fraction)};
  }
  HOST_DEVICE void operator()(int64_t pixel) const {
    if (pixel >= picture.pixels()) return;
    const auto [at, width, height] = picture;
    const int row = int(pixel) / width;
    const float qx = float(int(pixel) - row * width) / float(std::max(width - 1, 1));
    const float qy = float(row) / float(std::max(height - 1, 1));
    const float shift = fminf(fmaxf(warp(qx, qy), -2), 2);  // larger shifts also land outside
    const float x = (qx + shift) * float(width);
    const float y = (qy + shift) * float(height);
    const std::array<float, 4> across = cubic(x - floorf(x));
    const std::array<float, 4> down = cubic(y - floorf(y));
    const int left = int(floorf(x)) - 1;
    const int top = int(floorf(y)) - 1;
    float sums[kColours] = {};
    UNROLL
    for (int tap = 0; tap < 16; ++tap) {
      const Index3 place{0, top + tap / 4, left + tap % 4};
      if (!contains({1, height, width}, place)) continue;
      const uint8_t* colour = source + flatten(place, {1, height, width}) * kColours;
      UNROLL
      for (int c = 0; c < kColours; ++c) sums[c] += down[tap / 4] * across[tap % 4] * colour[c];
    }
    UNROLL
    for (int c = 0; c < kColours; ++c)
      result[pixel * kColours + c] = uint8_t(fminf(fmaxf(rintf(sums[c]), 0), 255));
  }
};

template <class T>
void run(auto& on, const WarpReferences& k) {
  map_planes<WarpReferencesWorker>(on, k, k.samples, k.max_pixels);
}

struct LinePass : XdogLines {
  enum class Stage : uint8_t { grey, across, down };
  Stage stage;
  std::array<float, 2>* blurred;  // blurred along rows, by the narrow and the wide Gaussian
};

// Runs in three stages. `result` holds the grey image until the last stage overwrites it.
struct XdogLinesWorker {
  LinePass::Stage stage;
  LineFilter filter;
  StoredPicture picture;
  const uint8_t* source;
  uint8_t* result;
  std::array<float, 2>* blurred;

  HOST_DEVICE XdogLinesWorker(const LinePass& k, int sample)
      : stage(k.stage),
        filter(k.sources[sample].filter),
        picture(k.sources[sample].line),
        source(k.bytes + picture.at),
        result(k.result + sample * k.max_pixels),
        blurred(k.blurred + sample * k.max_pixels) {}

  template <bool Across>
  HOST_DEVICE std::array<float, 2> blur(int64_t pixel) const {
    const Line line({1, picture.height, picture.width}, Across ? 2 : 1, pixel);
    const bool inside = line.at >= LineFilter::kReach && line.at + LineFilter::kReach < line.length;
    std::array<float, 2> sums{};
    UNROLL
    for (int step = -LineFilter::kReach; step <= LineFilter::kReach; ++step) {
      const int64_t other =
          line.voxel(inside ? line.at + step : reflect(line.at + step, line.length));
      const int distance = step < 0 ? -step : step;
      sums[0] += filter.narrow[distance] * (Across ? float(result[other]) : blurred[other][0]);
      sums[1] += filter.wide[distance] * (Across ? float(result[other]) : blurred[other][1]);
    }
    return sums;
  }
  HOST_DEVICE void operator()(int64_t pixel) const {
    if (pixel >= picture.pixels()) return;
    if (stage == LinePass::Stage::grey) {
      result[pixel] = grey_of(source + pixel * kColours);
    } else if (stage == LinePass::Stage::across) {
      blurred[pixel] = blur<true>(pixel);
    } else {
      const auto [narrow, wide] = blur<false>(pixel);
      result[pixel] =
          float(result[pixel]) * (11 * narrow - 10 * wide) >= 0.01F * 255 * 255 ? 255 : 0;
    }
  }
};

template <class T>
void run(auto& on, const XdogLines& k) {
  auto* blurred = on.template scratch<std::array<float, 2>>(k.samples * k.max_pixels);
  for (const auto stage : {LinePass::Stage::grey, LinePass::Stage::across, LinePass::Stage::down})
    map_planes<XdogLinesWorker>(on, LinePass{k, stage, blurred}, k.samples, k.max_pixels);
}

// Resizes each image's shorter side to `size` as Pillow does, crops its centre, and maps its bytes
// to [-1, 1].
struct ResizePairs {
  static constexpr std::string_view name = "resize_pairs";
  int samples, size;
  int64_t max_pixels;
  float* hints;
  float* clean;  // may be null
  const DiffusionSample* sources;
  const uint8_t* bytes;
  const uint8_t* drawn;  // if set, these two replace the stored line and reference
  const uint8_t* warped;
};

// The source pixels along one axis that contribute to an output pixel, under Pillow's antialiased
// bilinear (triangle) filter.
struct Footprint {
  float centre, steepness;
  int first, end;

  HOST_DEVICE Footprint(int at, int length, int shorter, int size) {
    const int64_t resized = int64_t{size} * length / shorter;
    const double scale = double(length) / double(resized);
    const double reach = fmax(scale, 1.0);
    const double middle = (rint(double(resized - size) / 2) + at + 0.5) * scale;
    first = std::max(int(lround(middle - reach)), 0);
    end = std::min(int(lround(middle + reach)), length);
    centre = float(middle - first - 0.5);
    steepness = float(1 / reach);
  }
  HOST_DEVICE float weight(int at) const {
    return fmaxf(1 - fabsf(float(at - first) - centre) * steepness, 0);
  }
};

struct ResizePairsWorker : WorkerBase<ResizePairs> {
  using WorkerBase::WorkerBase;

  template <int Channels>
  HOST_DEVICE std::array<float, Channels> fitted(const StoredPicture& picture, const uint8_t* made,
                                                 int64_t pixel) const {
    const uint8_t* source = made ? made + sample * k.max_pixels * Channels : k.bytes + picture.at;
    const int shorter = std::min(picture.width, picture.height);
    const Footprint across(int(pixel) % k.size, picture.width, shorter, k.size);
    const Footprint down(int(pixel) / k.size, picture.height, shorter, k.size);
    std::array<float, Channels> sums{};
    float total = 0;
    for (int y = down.first; y < down.end; ++y) {
      for (int x = across.first; x < across.end; ++x) {
        const float weight = down.weight(y) * across.weight(x);
        total += weight;
        UNROLL
        for (int c = 0; c < Channels; ++c)
          sums[c] += weight * source[(int64_t{y} * picture.width + x) * Channels + c];
      }
    }
    UNROLL
    for (int c = 0; c < Channels; ++c) sums[c] = floorf(sums[c] / total + 0.5F) / 127.5F - 1;
    return sums;
  }
  HOST_DEVICE void operator()(int64_t pixel) const {
    const DiffusionSample& source = k.sources[sample];
    const int64_t at = (int64_t{sample} * k.size * k.size + pixel) * kChannelPack;
    const auto line = fitted<1>(source.line, k.drawn, pixel);
    const auto hint = fitted<kColours>(source.reference, k.warped, pixel);
    store8(k.hints + at, Float8{line[0], hint[0], hint[1], hint[2]});
    if (!k.clean) return;
    const auto colour = fitted<kColours>(source.colour, nullptr, pixel);
    store8(k.clean + at, Float8{colour[0], colour[1], colour[2]});
  }
};

template <class T>
void run(auto& on, const ResizePairs& k) {
  map_planes<ResizePairsWorker>(on, k, k.samples, int64_t{k.size} * k.size);
}

}  // namespace ingot::kernels
