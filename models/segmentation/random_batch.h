#pragma once

#include "engine/variable.h"
#include "kernels/core/random.h"

namespace ingot::segmentation {

// For benchmarks.
inline void fill_at_random(const Variable& image, const Variable& labels, uint64_t seed,
                           int classes) {
  kernels::Random random(seed, 0, 0, kernels::Use::synthetic_data);
  HostTensor voxels(DType::f32, image.type().shape);
  HostTensor mask(DType::i16, labels.type().shape);
  for (int16_t& label : mask.values<int16_t>()) label = int16_t(random.below(classes));
  int64_t index = 0;
  for (float& value : voxels.values<float>()) value = random.normal_at(index++);
  image.upload(voxels);
  labels.upload(mask);
}

}  // namespace ingot::segmentation
