#include "models/data/augmentation.h"

#include <numbers>

#include "engine/ops/augment/patches.h"

namespace ingot {
namespace {

using kernels::Use;
using std::numbers::pi;

// A patch this flat is rotated and scaled only within its slices.
bool augments_in_plane(const Index3& patch) { return std::ranges::max(patch) > 3 * patch[0]; }

kernels::PatchParams plain_params(const Sampling& sampling, Use use) {
  return {.seed = sampling.seed,
          .use = use,
          .batch = sampling.batch.count,
          .first_foreground_sample =
              int(std::nearbyint(sampling.batch.total * (1 - sampling.foreground_share))),
          .size = sampling.patch,
          .crop = sampling.patch,
          .in_plane = augments_in_plane(sampling.patch),
          .first_sample = sampling.batch.first};
}

Batch for_network(const Batch& batch, DType dtype) {
  return {emit(ops::ToChannelsLast{dtype}, batch.image),
          emit(ops::OutsideToBackground{}, batch.labels)};
}

}  // namespace

Index3 enlarged_patch(const Index3& patch) {
  const bool in_plane = augments_in_plane(patch);
  const double c = std::cos(in_plane ? pi / 2 : pi / 6);
  const double s = std::sin(in_plane ? pi / 2 : pi / 6);
  Index3 enlarged;
  for (int a = 0; a < 3; ++a) {
    const double along = patch[a];
    const double reach = std::max(
        {along, c * along + s * patch[(a + 1) % 3], std::abs(c * along - s * patch[(a + 2) % 3])});
    enlarged[a] = int(reach / 0.85);
  }
  if (in_plane) enlarged[0] = patch[0];
  return enlarged;
}

Batch training_batch(const PatchCropper& crop, Value step, const Sampling& sampling,
                     const Augmentation& augmentation) {
  kernels::PatchParams params = plain_params(sampling, Use::training_patch);
  params.crop = enlarged_patch(sampling.patch);
  params.rotation_probability = augmentation.rotation;
  params.largest_angle = float(params.in_plane && augmentation.half_turns ? pi : pi / 6);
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
  return for_network(batch, sampling.dtype);
}

Batch validation_batch(const PatchCropper& crop, const Sampling& sampling) {
  return for_network(crop(plain_params(sampling, Use::validation_patch)), sampling.dtype);
}

}  // namespace ingot
