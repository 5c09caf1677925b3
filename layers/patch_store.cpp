#include "layers/patch_store.h"

#include "engine/ops/augmentation.h"

namespace ingot {

PatchStore::PatchStore(Device& device, int channels, int64_t total_voxels)
    : channels_(channels),
      images_(device, {DType::f32, {total_voxels, channels}}),
      labels_(device, {DType::i16, {total_voxels, 1}}) {}

size_t PatchStore::bytes_for(int channels, int64_t total_voxels) {
  return total_voxels * (channels * sizeof(float) + sizeof(int16_t));
}

kernels::LocationList PatchStore::append(const std::vector<int32_t>& voxels) {
  const kernels::LocationList list{std::ssize(locations_), int32_t(voxels.size())};
  locations_.insert(locations_.end(), voxels.begin(), voxels.end());
  return list;
}

int PatchStore::add(const TrainingVolume& volume) {
  const Shape& shape = volume.labels.shape();
  require(volume.image.shape() == Shape{channels_, shape.at(0), shape.at(1), shape.at(2)},
          "the image does not fit its labels");
  images_.upload_at(used_voxels_ * channels_, volume.image.bytes());
  labels_.upload_at(used_voxels_, volume.labels.bytes());
  cases_.push_back({used_voxels_,
                    {int(shape[0]), int(shape[1]), int(shape[2])},
                    volume.lateral_axis,
                    int32_t(lists_.size()),
                    int32_t(volume.foreground.size()),
                    append(volume.labelled)});
  for (const auto& voxels : volume.foreground) lists_.push_back(append(voxels));
  used_voxels_ += element_count(shape);
  return int(cases_.size()) - 1;
}

Batch PatchStore::cut(Value step, std::span<const int> pool, const kernels::PatchRule& rule,
                      const std::vector<int16_t>& opposite) const {
  Graph& graph = *step.graph;
  std::vector<kernels::StoredCase> chosen;
  for (const int index : pool) chosen.push_back(cases_.at(index));
  const auto table = [&](const auto& rows) { return graph.constant(HostTensor::of(rows)); };
  const Value patches =
      emit(ops::DrawPatches{rule}, step, table(chosen), table(lists_), table(locations_));
  return {emit(ops::CutImages{rule, channels_}, patches, graph.read(images_)),
          emit(ops::CutLabels{rule}, patches, graph.read(labels_), table(opposite))};
}

}  // namespace ingot
