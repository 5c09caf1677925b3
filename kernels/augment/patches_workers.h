#pragma once

#include "kernels/augment/patches.h"

namespace ingot::kernels {

struct SamplePatchesWorker : WorkerBase<SamplePatches> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE Index3 draw_start(Random& random, const StoredCase& source, bool foreground) const {
    const LocationList list = foreground && source.list_count > 0
                                  ? k.lists[source.first_list + random.below(source.list_count)]
                                  : source.labelled;
    Index3 centre{};
    if (list.count > 0) {
      centre = unflatten(k.locations[list.first + random.below(list.count)], source.size);
    }
    Index3 start;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const int crop = k.params.crop[a];
      const int margin = ceil_div(crop - std::min(k.params.size[a], source.size[a]), 2);
      start[a] = list.count > 0 ? std::max(-margin, centre[a] - crop / 2)
                                : random.below(source.size[a] + 2 * margin - crop + 1) - margin;
    }
    return start;
  }

  HOST_DEVICE void draw_transform(Random& random, Patch& patch) const {
    auto& matrix = patch.transform;
    matrix = {Point3{1, 0, 0}, Point3{0, 1, 0}, Point3{0, 0, 1}};
    const bool rotated = random.chance(k.params.rotation_probability);
    UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (!rotated || (k.params.in_plane && axis > 0)) continue;
      rotate(matrix, axis, random.uniform(-k.params.largest_angle, k.params.largest_angle));
    }
    const bool scaled = random.chance(k.params.scale_probability);
    const float scale =
        scaled ? random.uniform(k.params.smallest_scale, k.params.largest_scale) : 1;
    UNROLL
    for (int i = 0; i < 9; ++i) matrix[i / 3][i % 3] *= k.params.in_plane && i < 3 ? 1 : scale;
    patch.warped = rotated || scaled;
  }

  // Draws a patch within `source`. `random` is the sample's stream, just after the case was drawn
  // from it.
  HOST_DEVICE Patch draw_in(const StoredCase& source, Random& random, int sample) const {
    Patch patch{};
    patch.source = source;
    patch.start = draw_start(random, source, sample >= k.params.first_foreground_sample);
    patch.mirror_axes = unsigned(random.below(8)) & k.params.mirror_axes;
    draw_transform(random, patch);
    return patch;
  }

  HOST_DEVICE void operator()(int64_t place) const {
    const int sample = k.params.first_sample + int(place);
    Random random(k.params.seed, *k.step, sample, k.params.use);
    const StoredCase& source = k.cases[random.below(k.case_count)];
    k.patches[place] = draw_in(source, random, sample);
  }
};

template <class T>
void run(auto& on, const SamplePatches& k) {
  map_planes<SamplePatchesWorker>(on, k, 1, k.params.batch);
}

// Maps the voxels of a patch to the voxels of its case.
struct PatchReader {
  Patch patch;
  Index3 size, crop;

  // Returns the case's voxel at this position in the crop, or -1 outside the crop or the case.
  HOST_DEVICE int64_t source_voxel(Index3 at) const {
    if (!contains(crop, at)) return -1;
    UNROLL
    for (int a = 0; a < 3; ++a) at[a] += patch.start[a];
    return contains(patch.source.size, at) ? flatten(at, patch.source.size) : -1;
  }
  HOST_DEVICE int64_t unwarped_voxel(int64_t voxel) const {
    Index3 at = mirrored(unflatten(voxel, size), size, patch.mirror_axes);
    UNROLL
    for (int a = 0; a < 3; ++a) at[a] += (crop[a] - size[a]) / 2;
    return source_voxel(at);
  }
  HOST_DEVICE Neighbours neighbours(int64_t voxel) const {
    const Index3 at = mirrored(unflatten(voxel, size), size, patch.mirror_axes);
    return Neighbours(about_centres(patch.transform, at, size, crop));
  }
};

struct CropImagesWorker {
  PatchReader reader;
  const float* image;
  float* out;

  HOST_DEVICE CropImagesWorker(const CropImages& k, int plane)
      : reader{k.patches[plane / k.channels], k.params.size, k.params.crop},
        image(k.images + reader.patch.source.first_voxel * k.channels +
              plane % k.channels * volume(reader.patch.source.size)),
        out(k.planes + plane * volume(k.params.size)) {}
  HOST_DEVICE float value(int64_t source) const { return source < 0 ? 0 : image[source]; }
  HOST_DEVICE void operator()(int64_t voxel) const {
    if (!reader.patch.warped) {
      out[voxel] = value(reader.unwarped_voxel(voxel));
      return;
    }
    const Neighbours around = reader.neighbours(voxel);
    float sum = 0;
    UNROLL
    for (int i = 0; i < Neighbours::kCount; ++i) {
      sum += around.weight(i) * value(reader.source_voxel(around.at(i)));
    }
    out[voxel] = sum;
  }
};

template <class T>
void run(auto& on, const CropImages& k) {
  map_planes<CropImagesWorker>(on, k, k.params.batch * k.channels, volume(k.params.size));
}

struct CropLabelsWorker {
  PatchReader reader;
  const int16_t* labels;
  const int16_t* opposite;
  int16_t* out;

  HOST_DEVICE CropLabelsWorker(const CropLabels& k, int sample)
      : reader{k.patches[sample], k.params.size, k.params.crop},
        labels(k.labels + reader.patch.source.first_voxel * k.channels +
               k.channel * volume(reader.patch.source.size)),
        opposite(reader.patch.mirror_axes >> reader.patch.source.lateral_axis & 1U ? k.opposite
                                                                                   : nullptr),
        out(k.out + sample * volume(k.params.size)) {}
  HOST_DEVICE int16_t value(int64_t source) const {
    return source < 0 ? kOutsideLabel : labels[source];
  }
  // Returns the label with the largest interpolated one-hot value, and the lowest on a tie.
  HOST_DEVICE int16_t vote(const Neighbours& around) const {
    int16_t votes[Neighbours::kCount];
    UNROLL
    for (int i = 0; i < Neighbours::kCount; ++i) {
      votes[i] = value(reader.source_voxel(around.at(i)));
    }
    int16_t winner = kOutsideLabel;
    float best_share = -1;
    UNROLL
    for (const int16_t candidate : votes) {
      float share = 0;
      UNROLL
      for (int i = 0; i < Neighbours::kCount; ++i) {
        share += votes[i] == candidate ? around.weight(i) : 0;
      }
      if (share > best_share || (share == best_share && candidate < winner)) {
        best_share = share;
        winner = candidate;
      }
    }
    return winner;
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    const int16_t label =
        reader.patch.warped ? vote(reader.neighbours(voxel)) : value(reader.unwarped_voxel(voxel));
    out[voxel] = opposite && label > 0 ? opposite[label] : label;
  }
};

template <class T>
void run(auto& on, const CropLabels& k) {
  map_planes<CropLabelsWorker>(on, k, k.params.batch, volume(k.params.size));
}

struct MaskOutsideWorker {
  float* plane;
  const int16_t* labels;
  bool active;

  HOST_DEVICE MaskOutsideWorker(const MaskOutside& k, int index)
      : plane(k.planes + index * k.voxels),
        labels(k.labels + index / k.channels * k.voxels),
        active(k.chosen[index % k.channels] != 0) {}
  HOST_DEVICE void operator()(int64_t voxel) const {
    if (labels[voxel] == kOutsideLabel) plane[voxel] = 0;
  }
};

template <class T>
void run(auto& on, const MaskOutside& k) {
  map_planes<MaskOutsideWorker>(on, k, k.samples * k.channels, k.voxels);
}

struct OutsideToBackgroundWorker : WorkerBase<OutsideToBackground> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const { k.to[i] = std::max<int16_t>(k.from[i], 0); }
};

template <class T>
void run(auto& on, const OutsideToBackground& k) {
  map_planes<OutsideToBackgroundWorker>(on, k, 1, k.count);
}

}  // namespace ingot::kernels
