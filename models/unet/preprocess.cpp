#include "models/unet/preprocess.h"

#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/device_image.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scan.h"

namespace ingot::unet {
namespace {

using kernels::kOutsideLabel;
using segmentation::DeviceImage;
using segmentation::Resizing;

// Calls visit(index in the transposed crop, index in the whole volume) for every voxel of the box.
void for_box(const Index3& whole, const Box& box, const Preprocessing& plan, const auto& visit) {
  const Index3 size = plan.transposed(box.size);
  const auto step =
      plan.transposed(std::array<int64_t, 3>{int64_t{whole[1]} * whole[2], whole[2], 1});
  const int64_t first = flatten(box.first, whole);
  int64_t i = 0;
  for (int d = 0; d < size[0]; ++d) {
    for (int h = 0; h < size[1]; ++h) {
      for (int w = 0; w < size[2]; ++w) visit(i++, first + d * step[0] + h * step[1] + w * step[2]);
    }
  }
}

// Crops and transposes the labels, and marks the background outside nnU-Net's nonzero mask as
// kOutsideLabel. That mask has its holes filled, so zeros enclosed by the body count as inside.
std::vector<int16_t> cropped_labels(const Volume& image, const Box& box,
                                    std::span<const int16_t> labels, const Preprocessing& plan) {
  const Index3& whole = image.geometry().size;
  std::vector<uint8_t> inside(volume(box.size));
  for (int channel = 0; channel < image.channels; ++channel) {
    const auto values = image.channel(channel);
    for_box(whole, box, plan,
            [&](int64_t i, int64_t at) { inside[i] |= uint8_t(values[at] != 0); });
  }
  segmentation::fill_holes(inside, plan.transposed(box.size));
  std::vector<int16_t> cropped(inside.size());
  for_box(whole, box, plan, [&](int64_t i, int64_t at) {
    const int16_t label = labels.empty() ? int16_t{0} : labels[at];
    cropped[i] = label == 0 && inside[i] == 0 ? kOutsideLabel : label;
  });
  return cropped;
}

std::vector<float> cropped_channel(const Volume& image, int channel, const Box& box,
                                   const Preprocessing& plan) {
  std::vector<float> values(volume(box.size));
  const auto source = image.channel(channel);
  for_box(image.geometry().size, box, plan, [&](int64_t i, int64_t at) { values[i] = source[at]; });
  return values;
}

// Returns a scan's spacing and the one to resample it to, in the network's axis order.
std::array<Vector3, 2> spacings_of(const Index3& size, const Vector3& spacing,
                                   const Preprocessing& plan) {
  Vector3 source = plan.in_pixels ? Vector3{1, 1, 1} : plan.transposed(spacing);
  if (!plan.planar) return {source, plan.spacing};
  // As in nnU-Net, a lone slice counts as very thick, whatever its header says.
  if (plan.transposed(size)[0] == 1) source[0] = 999 * std::max(source[1], source[2]);
  return {source, {source[0], plan.spacing[1], plan.spacing[2]}};
}

void normalise(DeviceImage& image, std::span<const int16_t> labels, const Normalisation& params) {
  constexpr double kLeastDivisor = 1e-8;
  switch (params.scheme) {
    case Normalisation::Scheme::z_score: {
      if (params.masked) image.set_mask(labels);
      const kernels::ValueSummary all = image.summarise();
      const double mean = all.sum / all.count;
      const double stddev = std::sqrt(image.summarise(mean).squares / all.count);
      return image.rescale({mean, std::max(stddev, kLeastDivisor)});
    }
    case Normalisation::Scheme::ct:
      return image.rescale(
          {params.mean, std::max(params.stddev, kLeastDivisor), params.lowest, params.highest});
    case Normalisation::Scheme::none:
      return;
    case Normalisation::Scheme::rescale_to_0_1: {
      const kernels::ValueSummary all = image.summarise();
      return image.rescale({all.lowest, std::max(double{all.highest} - all.lowest, kLeastDivisor)});
    }
    case Normalisation::Scheme::rgb_to_0_1:
      return image.rescale({0, 255});
  }
}

}  // namespace

Box nonzero_box(const Volume& image) {
  const Index3& size = image.geometry().size;
  const auto is_nonzero = [](float value) { return value != 0; };
  Box box;
  for (int channel = 0; channel < image.channels; ++channel)
    box.include(segmentation::bounding_box(image.channel(channel), size, is_nonzero));
  return box.empty() ? Box{{}, size} : box;
}

Resizing resizing_for(const Index3& size, const Vector3& spacing, const Preprocessing& plan) {
  const auto [source, target] = spacings_of(size, spacing, plan);
  Resizing resizing{plan.transposed(size), {}, segmentation::coarse_axis(source, target)};
  segmentation::check_spacing(source, target);
  Vector3 to;
  for (int a = 0; a < 3; ++a)
    to[a] = std::max(std::nearbyint(source[a] / target[a] * resizing.from[a]), 1.0);
  if (to[0] * to[1] * to[2] > double(kMaxVoxels)) {
    refuse(
        "going from its spacing of {:.4g} mm to {:.4g} mm gives {} voxels, past the limit of {}. "
        "Check the spacing in its header",
        fmt::join(source, "x"), fmt::join(target, "x"), fmt::join(to, "x"), kMaxVoxels);
  }
  resizing.to = {int(to[0]), int(to[1]), int(to[2])};
  return resizing;
}

Resizing resizing_back(const Index3& size, const Vector3& spacing, const Preprocessing& plan) {
  const auto [source, target] = spacings_of(size, spacing, plan);
  return {resizing_for(size, spacing, plan).to, plan.transposed(size),
          segmentation::coarse_axis(target, source)};
}

Preprocessed preprocess(const Volume& image, const Box& box, std::span<const int16_t> labels,
                        const Preprocessing& plan, Device* device, segmentation::LabelVote vote) {
  const Resizing resizing = resizing_for(box.size, image.geometry().spacing, plan);
  const auto [d, h, w] = resizing.to;
  const bool needs_mask =
      !labels.empty() || std::ranges::any_of(plan.channels, &Normalisation::masked);
  const auto cropped =
      needs_mask ? cropped_labels(image, box, labels, plan) : std::vector<int16_t>{};

  const auto own_device = device ? nullptr : cpu::open_device({.threads = 1});
  Preprocessed result;
  for (int channel = 0; channel < image.channels; ++channel) {
    DeviceImage own(device ? *device : *own_device, cropped_channel(image, channel, box, plan),
                    resizing.from);
    normalise(own, cropped, plan.channels.at(channel));
    own.resize(resizing);
    // Allocated this late, a single channel's result does not add to the peak.
    if (channel == 0) result.image = HostTensor(DType::f32, {image.channels, d, h, w});
    own.download(
        result.image.values<float>().subspan(channel * volume(resizing.to), volume(resizing.to)));
  }
  if (!labels.empty())
    result.labels = HostTensor::of(resize_labels(cropped, resizing, vote), {d, h, w});
  return result;
}

std::vector<int16_t> preprocess_previous_stage(const Volume& image, const Box& box,
                                               std::span<const int16_t> labels,
                                               const Preprocessing& plan) {
  return resize_labels(cropped_labels(image, box, labels, plan),
                       resizing_for(box.size, image.geometry().spacing, plan),
                       segmentation::LabelVote::arg_max);
}

}  // namespace ingot::unet
