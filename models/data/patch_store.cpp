#include "engine/ops/augment/patches.h"
#include "models/data/patches.h"

namespace ingot {

kernels::StoredCase TrainingVolume::describe(int64_t first_location,
                                             std::vector<kernels::LocationList>& lists) const {
  kernels::StoredCase stored{0,
                             size,
                             lateral_axis,
                             int32_t(lists.size()),
                             0,
                             {first_location, list_ends.empty() ? 0 : list_ends[0]}};
  for (size_t i = 1; i < list_ends.size(); ++i, ++stored.list_count)
    lists.push_back({first_location + list_ends[i - 1], list_ends[i] - list_ends[i - 1]});
  return stored;
}

Batch crop_patches(Value patches, const Variable& images, const Variable& labels,
                   const kernels::PatchParams& params, const std::vector<int16_t>& opposite) {
  Graph& graph = *patches.graph;
  const int label_channels = labels.type().channels();
  const auto cropped_labels = [&](int channel) {
    return emit(ops::CropLabels{params, label_channels, channel}, patches, graph.read(labels),
                graph.constant(HostTensor::of(opposite)));
  };
  return {emit(ops::CropImages{params, images.type().channels()}, patches, graph.read(images)),
          cropped_labels(0), label_channels > 1 ? cropped_labels(1) : Value{}};
}

PatchStore::PatchStore(Device& device, const VolumeChannels& channels, int64_t total_voxels)
    : channels_(channels),
      images_(device, {DType::f32, {total_voxels, channels.image}}),
      labels_(device, {DType::i16, {total_voxels, channels.labels}}) {}

int PatchStore::add(const TrainingVolume& added) {
  require(std::ssize(added.labels) == channels_.labels * volume(added.size) &&
              std::ssize(added.image) == channels_.image * volume(added.size),
          "the image does not fit its labels");
  images_.upload_at(used_voxels_ * channels_.image, std::as_bytes(added.image));
  labels_.upload_at(used_voxels_ * channels_.labels, std::as_bytes(added.labels));
  cases_.push_back(added.describe(std::ssize(locations_), lists_));
  cases_.back().first_voxel = std::exchange(used_voxels_, used_voxels_ + volume(added.size));
  locations_.insert(locations_.end(), added.locations.begin(), added.locations.end());
  return int(cases_.size()) - 1;
}

Batch PatchStore::crop(Value step, std::span<const int> pool, const kernels::PatchParams& params,
                       const std::vector<int16_t>& opposite) const {
  Graph& graph = *step.graph;
  std::vector<kernels::StoredCase> chosen;
  for (const int index : pool) chosen.push_back(cases_.at(index));
  const auto table = [&](const auto& rows) { return graph.constant(HostTensor::of(rows)); };
  const Value patches =
      emit(ops::SamplePatches{params}, step, table(chosen), table(lists_), table(locations_));
  return crop_patches(patches, images_, labels_, params, opposite);
}

}  // namespace ingot
