#include "models/data/augmentation.h"

#include <numbers>

#include "engine/ops/augment/cascade.h"
#include "engine/ops/augment/patches.h"

namespace ingot {
namespace {

using kernels::Use;
using std::numbers::pi;

// A patch this flat is rotated and scaled only within its slices.
bool augments_in_plane(const Index3& patch) { return std::ranges::max(patch) > 3 * patch[0]; }

// Returns the largest angle of a rotation.
double rotation_limit(const Index3& patch, bool planar) {
  if (!planar) return augments_in_plane(patch) ? pi : pi / 6;
  return std::max(patch[1], patch[2]) > 1.5 * std::min(patch[1], patch[2]) ? pi / 12 : pi;
}

kernels::PatchParams plain_params(const Sampling& sampling, Use use) {
  return {.seed = sampling.seed,
          .use = use,
          .batch = sampling.batch.count,
          .first_foreground_sample =
              int(std::nearbyint(sampling.batch.total * (1 - sampling.foreground_share))),
          .size = sampling.patch,
          .crop = sampling.patch,
          .in_plane = sampling.planar || augments_in_plane(sampling.patch),
          .first_sample = sampling.batch.first};
}

Batch for_network(const Batch& batch, const Sampling& sampling) {
  Value image = emit(ops::ToChannelsLast{sampling.dtype}, batch.image);
  if (batch.previous_stage) {
    image =
        emit(ops::ConcatChannels{}, image,
             emit(ops::OneHot{sampling.dtype, sampling.previous_classes}, batch.previous_stage));
  }
  return {image, emit(ops::OutsideToBackground{}, batch.labels)};
}

}  // namespace

Index3 enlarged_patch(const Index3& patch, bool planar) {
  const double angle = std::min(rotation_limit(patch, planar), pi / 2);
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  Index3 enlarged;
  for (int a = 0; a < 3; ++a) {
    const double along = patch[a];
    // A 2D patch has only the one of these two rotations that keeps axis 0.
    const double next = planar && a == 2 ? 0 : patch[(a + 1) % 3];
    const double last = planar && a == 1 ? 0 : patch[(a + 2) % 3];
    enlarged[a] =
        int(std::max({along, c * along + s * next, std::abs(c * along - s * last)}) / 0.85);
  }
  if (planar || augments_in_plane(patch)) enlarged[0] = patch[0];
  return enlarged;
}

Batch training_batch(const PatchCropper& crop, Value step, const Sampling& sampling,
                     const Augmentation& augmentation) {
  kernels::PatchParams params = plain_params(sampling, Use::training_patch);
  params.crop = enlarged_patch(sampling.patch, sampling.planar);
  params.rotation_probability = augmentation.rotation;
  params.largest_angle = float(std::min(rotation_limit(sampling.patch, sampling.planar),
                                        augmentation.half_turns ? pi : pi / 6));
  params.scale_probability = augmentation.scale;
  params.smallest_scale = 0.7F;
  params.largest_scale = 1.4F;
  // nnU-Net mirrors last. No intensity transform favours a direction, so mirroring first is
  // equivalent.
  params.mirror_axes = augmentation.mirror_axes;
  Batch batch = crop(params);

  for (const auto& [transform, probability] : {std::pair{Use::noise, augmentation.noise},
                                               {Use::blur, augmentation.blur},
                                               {Use::gain, augmentation.gain},
                                               {Use::contrast, augmentation.contrast},
                                               {Use::low_resolution, augmentation.low_resolution},
                                               {Use::inverted_gamma, augmentation.inverted_gamma},
                                               {Use::gamma, augmentation.gamma}}) {
    if (probability == 0) continue;
    batch.image = emit(ops::AugmentIntensity{{transform, probability, sampling.seed,
                                              params.in_plane, params.first_sample}},
                       batch.image, step);
  }
  if (std::ranges::any_of(sampling.masked_channels, std::identity())) {
    batch.image = emit(ops::MaskOutside{}, batch.image, batch.labels,
                       step.graph->constant(HostTensor::of(sampling.masked_channels)));
  }
  for (const auto& [transform, probability] :
       {std::pair{Use::morphology, augmentation.morphology},
        {Use::component_removal, augmentation.component_removal}}) {
    if (probability == 0 || !batch.previous_stage) continue;
    batch.previous_stage =
        emit(ops::AugmentPreviousStage{{transform, probability, sampling.seed,
                                        sampling.previous_classes, params.first_sample}},
             batch.previous_stage, step);
  }
  return for_network(batch, sampling);
}

Batch validation_batch(const PatchCropper& crop, const Sampling& sampling) {
  return for_network(crop(plain_params(sampling, Use::validation_patch)), sampling);
}

}  // namespace ingot
