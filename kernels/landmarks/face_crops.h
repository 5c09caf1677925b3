// Builds a batch of augmented face crops and their landmarks from photographs in device memory.
#pragma once

#include <algorithm>

#include "kernels/core/pictures.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The part of a photograph around one face, and the face's square in it.
struct StoredFace {
  int64_t first_byte;
  int width, height;
  Point2 centre;
  float side;
  float mirror_shift;  // the x offset between a mirrored image and its landmarks
};

// Every field is a probability, except the three standard deviations.
struct FaceAugmentation {
  float any = 0;
  float mirror = 0;
  float rotation_stddev = 0;  // in radians
  float scale_stddev = 0;
  float shift_stddev = 0;  // as a fraction of the crop
  float occlusion = 0, blur = 0, gamma = 0, noise = 0, grey = 0;
};

// The augmentation that was drawn for one sample.
struct FaceSample {
  SampleKey key;
  int face;
  bool mirrored, grey;
  Affine2 to_crop, to_picture;
  std::array<int, 4> hole;  // the occlusion: left, top, right and bottom, inclusive
  int blur;                 // the side of the box filter
  float gamma, noise;
};

struct FaceParams {
  uint64_t seed;
  int size;          // of a crop
  int first_sample;  // this rank's first sample in the global batch

  FaceAugmentation augmentation;
};

struct SampleFaces {
  static constexpr std::string_view name = "sample_faces";
  FaceParams params;
  int samples;
  FaceSample* draws;
  const int64_t* step;
  const StoredFace* faces;  // one for each sample
};

struct SampleFacesWorker : WorkerBase<SampleFaces> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void draw_geometry(FaceSample& draw, const FaceAugmentation& odds) const {
    Random random = draw.key.stream(Use::face_geometry, 1);
    const StoredFace& face = k.faces[draw.face];
    draw.mirrored = random.chance(odds.mirror);
    const float angle = odds.rotation_stddev * random.normal();
    const float scale =
        fmaxf(1 + odds.scale_stddev * random.normal(), 0.1F) * float(k.params.size) / face.side;
    const auto span = float(k.params.size - 1);
    const float x = span * (0.5F + odds.shift_stddev * random.normal());
    const float y = span * (0.5F + odds.shift_stddev * random.normal());
    const float cosine = scale * cosf(angle);
    const float sine = scale * sinf(angle);
    const float across = draw.mirrored ? -1 : 1;
    draw.to_crop =
        Affine2{across * cosine, -sine, 0, across * sine, cosine, 0}.taking(face.centre, {x, y});
    draw.to_picture = draw.to_crop.inverse();
    if (draw.mirrored) draw.to_picture.x0 -= face.mirror_shift;
  }
  HOST_DEVICE void draw_colours(FaceSample& draw, const FaceAugmentation& odds) const {
    Random random = draw.key.stream(Use::face_colours);
    const auto size = float(k.params.size);
    draw.hole = {0, 0, -1, -1};
    if (random.chance(odds.occlusion)) {
      const float tall = random.uniform(0.2F, 0.8F);
      const int half_height = int(size / 2 * tall) / 2;
      const int half_width = int(size / 2 * (tall + random.uniform(-0.2F, 0.2F))) / 2;
      const auto x = int(random.uniform(0, size - 1));
      const auto y = int(random.uniform(0, size - 1));
      draw.hole = {x - half_width, y - half_height, x + half_width, y + half_height};
    }
    draw.blur = random.chance(odds.blur) ? std::max(int(size * random.uniform(0, 0.05F)), 1) : 1;
    draw.gamma = random.chance(odds.gamma) ? random.either_side_of_one(0.25F, 4) : 1;
    draw.noise = random.chance(odds.noise) ? random.uniform(0, 0.5F) : 0;
    draw.grey = random.chance(odds.grey);
  }
  HOST_DEVICE void operator()(int64_t sample) const {
    FaceSample draw{};
    draw.key = {k.params.seed, *k.step, k.params.first_sample + sample};
    draw.face = int(sample);
    const bool augmented = draw.key.stream(Use::face_geometry).chance(k.params.augmentation.any);
    const FaceAugmentation odds = augmented ? k.params.augmentation : FaceAugmentation{};
    draw_geometry(draw, odds);
    draw_colours(draw, odds);
    k.draws[sample] = draw;
  }
};

template <class T>
void run(auto& on, const SampleFaces& k) {
  map_planes<SampleFacesWorker>(on, k, 1, k.samples);
}

// Mirrors, crops, rotates, scales and shifts in one interpolation, and blacks out the occlusion.
struct WarpFaces {
  static constexpr std::string_view name = "warp_faces";
  int samples;
  int size;
  uint8_t* crops;
  const FaceSample* draws;
  const StoredFace* faces;
  const uint8_t* pixels;
};

struct WarpFacesWorker {
  const WarpFaces& k;
  const FaceSample& draw;
  StoredFace face;
  uint8_t* crop;

  HOST_DEVICE WarpFacesWorker(const WarpFaces& kernel, int sample)
      : k(kernel),
        draw(k.draws[sample]),
        face(k.faces[draw.face]),
        crop(k.crops + int64_t{sample} * k.size * k.size * 3) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    const int x = int(pixel) % k.size;
    const int y = int(pixel) / k.size;
    const bool hidden =
        x >= draw.hole[0] && y >= draw.hole[1] && x <= draw.hole[2] && y <= draw.hole[3];
    sample_pixel(crop + pixel * 3, k.pixels + face.first_byte, face.width, face.height,
                 PixelStrides::of_rgb(face.width),
                 hidden ? Point2{-1, -1} : draw.to_picture({float(x), float(y)}));
  }
};

template <class T>
void run(auto& on, const WarpFaces& k) {
  map_planes<WarpFacesWorker>(on, k, k.samples, int64_t{k.size} * k.size);
}

// Converts crops to the network's input, which is BGR from -1 to 1. Given `draws`, it first applies
// blur, gamma, noise and greyscale, and rounds to bytes after each as upstream does.
struct ColourFaces {
  static constexpr std::string_view name = "colour_faces";
  DType dtype;
  int samples;
  int size;
  Rows y;
  const uint8_t* crops;
  const FaceSample* draws;
};

template <class T>
struct ColourFacesWorker {
  using Bgr = std::array<float, 3>;
  const ColourFaces& k;
  int64_t first_row;
  const FaceSample* draw;

  HOST_DEVICE ColourFacesWorker(const ColourFaces& kernel, int sample)
      : k(kernel),
        first_row(int64_t{sample} * k.size * k.size),
        draw(k.draws ? k.draws + sample : nullptr) {}

  HOST_DEVICE int reflected(int at) const {
    return at < 0 ? -at : (at < k.size ? at : 2 * (k.size - 1) - at);
  }
  HOST_DEVICE Bgr mean_around(int pixel, int side) const {
    int sums[3] = {};
    for (int down = 0; down < side; ++down) {
      const int64_t line =
          first_row + int64_t{reflected(pixel / k.size + down - side / 2)} * k.size;
      for (int across = 0; across < side; ++across) {
        const uint8_t* rgb = k.crops + (line + reflected(pixel % k.size + across - side / 2)) * 3;
        UNROLL
        for (int c = 0; c < 3; ++c) sums[c] += rgb[2 - c];
      }
    }
    const auto count = float(side * side);
    return {rintf(float(sums[0]) / count), rintf(float(sums[1]) / count),
            rintf(float(sums[2]) / count)};
  }
  HOST_DEVICE void recolour(Bgr& colour, int64_t pixel) const {
    const Words4 noise = draw->noise > 0 ? draw->key.stream(Use::noise).words_at(pixel) : Words4{};
    UNROLL
    for (int c = 0; c < 3; ++c) {
      if (draw->gamma != 1) colour[c] = floorf(255 * powf(colour[c] / 255, draw->gamma));
      colour[c] = floorf(colour[c] + draw->noise * (float(noise[c] >> 24) - colour[c]));
    }
    if (!draw->grey) return;
    // Upstream applies the RGB luma weights to BGR pixels, so blue gets the weight of red.
    const float grey = floorf((299 * colour[0] + 587 * colour[1] + 114 * colour[2] + 500) / 1000);
    colour = {grey, grey, grey};
  }
  HOST_DEVICE void operator()(int64_t pixel) const {
    Bgr colour = mean_around(int(pixel), draw ? draw->blur : 1);
    if (draw) recolour(colour, pixel);
    Column<T>(k.y, 0).store(
        first_row + pixel,
        Float8{colour[0] / 127.5F - 1, colour[1] / 127.5F - 1, colour[2] / 127.5F - 1});
  }
};

template <class T>
void run(auto& on, const ColourFaces& k) {
  map_planes<ColourFacesWorker<T>>(on, k, k.samples, int64_t{k.size} * k.size);
}

// Transforms the landmarks into each crop. Both results are [samples, x and y, points]: `in_pixels`
// is in the crop's pixels, and the optional `normalised` runs from -1 to 1 between its edges.
struct PlaceLandmarks {
  static constexpr std::string_view name = "place_landmarks";
  int samples;
  int points;
  int size;
  float* in_pixels;
  float* normalised;
  const FaceSample* draws;
  const Point2* landmarks;  // [faces, points]
  const int32_t* opposite;  // each point's index after mirroring
};

struct PlaceLandmarksWorker : WorkerBase<PlaceLandmarks> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t point) const {
    const FaceSample& draw = k.draws[sample];
    const bool real = point < k.points;
    const Point2* own = k.landmarks + int64_t{draw.face} * k.points;
    const Point2 at =
        real ? draw.to_crop(own[draw.mirrored ? k.opposite[point] : point]) : Point2{};
    UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t to = (int64_t{sample} * 2 + axis) * round_up(k.points, kChannelPack) + point;
      const float value = k.in_pixels[to] = axis == 0 ? at.x : at.y;
      if (k.normalised)
        k.normalised[to] = real ? fminf(fmaxf((2 * value + 1) / float(k.size) - 1, -1), 1) : 0;
    }
  }
};

template <class T>
void run(auto& on, const PlaceLandmarks& k) {
  map_planes<PlaceLandmarksWorker>(on, k, k.samples, round_up(k.points, kChannelPack));
}

}  // namespace ingot::kernels
