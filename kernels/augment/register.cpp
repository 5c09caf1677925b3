#include "kernels/augment/cascade.h"
#include "kernels/augment/intensity.h"
#include "kernels/augment/patches_workers.h"
#include "kernels/augment/slice_intensity.h"
#include "kernels/augment/warp.h"
#include "kernels/augment/whole_volume_workers.h"
#include "kernels/backend.h"

namespace ingot::kernels {

void register_augment(KernelTable<Backend>& table) {
  table.add<AugmentPreviousStage, OneHot>();
  table.add<AugmentIntensity>();
  table.add<SamplePatches, CropImages, CropLabels, MaskOutside, OutsideToBackground>();
  table.add<AugmentSlices>();
  table.add<WarpSamples>();
  table.add<MakeKey, SampleAffine, Standardise, Resample<float>, Resample<int16_t>>();
}

}  // namespace ingot::kernels
