// Each op as its definition reads, in float64 and with no thought of speed. Nothing here calls a
// kernel or shares code with one, but for the random numbers, which have their own test.
#pragma once

#include "kernels/augment/intensity.h"
#include "kernels/augment/patches.h"
#include "kernels/conv/convolution.h"
#include "kernels/segmentation/geodesic.h"
#include "layers/segmentation_loss.h"
#include "tests/support/real.h"

namespace ingot::test::reference {

struct Tensor {
  Shape shape;
  std::vector<Real> values;

  explicit Tensor(Shape sizes) : shape(std::move(sizes)), values(element_count(shape)) {}

  size_t index(const Shape& at) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + at[axis];
    return flat;
  }
  Real operator[](const Shape& at) const { return values.at(index(at)); }
};

// Calls `formula` with the index of each element.
Tensor tabulate(const Shape& shape, const std::function<Real(const Shape&)>& formula);

Tensor add(const Tensor& a, const Tensor& b);  // b may be a vector of channels
Tensor scale(const Tensor& x, double factor);
Tensor leaky_relu(const Tensor& x, double slope);
Tensor conv(const Tensor& x, const Tensor& w, const ConvGeometry& window);
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor concatenate(const Tensor& a, const Tensor& b);
Tensor depth_to_space(const Tensor& x, const Index3& block, int channels);
Tensor to_channels_last(const Tensor& planes);
Tensor subsample(const Tensor& labels, const Index3& step);
Tensor dice_ce(const Tensor& logits, const Tensor& labels, const Targets& targets, bool batch_dice);
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
Tensor overlap_counts(const Tensor& logits, const Tensor& labels, const Targets& targets);

Tensor crop_images(const Tensor& images, int channels, const std::vector<kernels::Patch>& patches,
                   const kernels::PatchParams& params);
Tensor crop_labels(const Tensor& labels, const Tensor& opposite,
                   const std::vector<kernels::Patch>& patches, const kernels::PatchParams& params);
Tensor augment_intensity(const Tensor& planes, int64_t step,
                         const kernels::IntensityParams& params);

Tensor dropout(const Tensor& x, const kernels::SampleKey& key, int layer, double probability);
Tensor resample(const Tensor& x, const Tensor& matrix, bool nearest, double outside);
Tensor standardise(const Tensor& planes);
Tensor geodesic(const Tensor& image, const Tensor& sources, const kernels::GeodesicParams& params);
Tensor arg_max(const Tensor& logits);
Tensor mask_scores(const Tensor& predicted, const Tensor& labelled,
                   const std::array<float, 3>& spacing);

}  // namespace ingot::test::reference
