#include "kernels/augment/patches_workers.h"
#include "models/data/patches.h"

namespace ingot {
namespace {

// Shrinks the patch's source to the box that it reads, and returns that box's corner in the volume.
Index3 narrow_source(kernels::Patch& patch, const kernels::PatchParams& params) {
  Index3 corner;
  for (int a = 0; a < 3; ++a) {
    const int reach = patch.warped ? params.crop[a] : params.size[a];
    const int first = patch.start[a] + (params.crop[a] - reach) / 2;
    int& size = patch.source.size[a];
    corner[a] = std::clamp(first, 0, size);
    size = std::clamp(first + reach, 0, size) - corner[a];
    patch.start[a] -= corner[a];
  }
  return corner;
}

template <class T>
void copy_part(std::span<const T> planes, const Index3& whole, const Index3& corner,
               const Index3& size, T* to) {
  for (; !planes.empty(); planes = planes.subspan(volume(whole))) {
    for (int d = corner[0]; d < corner[0] + size[0]; ++d) {
      for (int h = corner[1]; h < corner[1] + size[1]; ++h)
        to = std::copy_n(planes.data() + flatten({d, h, corner[2]}, whole), size[2], to);
    }
  }
}

}  // namespace

PatchStream::PatchStream(Device& device, const VolumeChannels& channels, int volumes, Opener open,
                         const kernels::PatchParams& params)
    : channels_(channels),
      volumes_(volumes),
      open_(std::move(open)),
      params_(params),
      patches_(device, {DType::u8, {params.batch, sizeof(kernels::Patch)}}),
      images_(device, {DType::f32, {params.batch * volume(params.crop), channels.image}}),
      labels_(device, {DType::i16, {params.batch * volume(params.crop), channels.labels}}),
      prefetcher_(kStepsAhead,
                  [this](int64_t step) { return [this, step] { return gather(step); }; }) {
  for (Staging& staging : staging_)
    staging = {device.allocate_pinned(images_.type().bytes()),
               device.allocate_pinned(labels_.type().bytes())};
}

Batch PatchStream::crop(Graph& graph, const std::vector<int16_t>& opposite) const {
  return crop_patches(graph.read(patches_), images_, labels_, params_, opposite);
}

void PatchStream::load(int64_t step) {
  const std::vector<kernels::Patch> patches = prefetcher_.take(step);
  const size_t voxels = patches.back().source.first_voxel + volume(patches.back().source.size);
  patches_.upload_at(0, std::as_bytes(std::span(patches)));
  images_.upload_at(0, {staging_of(step).images.get(), voxels * channels_.image * sizeof(float)});
  labels_.upload_at(0,
                    {staging_of(step).labels.get(), voxels * channels_.labels * sizeof(int16_t)});
}

std::vector<kernels::Patch> PatchStream::gather(int64_t step) const {
  auto* const images = reinterpret_cast<float*>(staging_of(step).images.get());
  auto* const labels = reinterpret_cast<int16_t*>(staging_of(step).labels.get());
  std::vector<kernels::Patch> patches;
  int64_t filled = 0;
  for (int sample = params_.first_sample; sample < params_.first_sample + params_.batch; ++sample) {
    kernels::Random random(params_.seed, step, sample, params_.use);
    const TrainingVolume source = open_(random.below(volumes_));
    std::vector<kernels::LocationList> lists;
    const kernels::StoredCase stored = source.describe(0, lists);
    const kernels::SamplePatches sampling{
        params_, nullptr, &step, &stored, 1, lists.data(), source.locations.data()};
    kernels::Patch& patch = patches.emplace_back(
        kernels::SamplePatchesWorker(sampling, 0).draw_in(stored, random, sample));

    const Index3 corner = narrow_source(patch, params_);
    copy_part(source.image, source.size, corner, patch.source.size,
              images + filled * channels_.image);
    copy_part(source.labels, source.size, corner, patch.source.size,
              labels + filled * channels_.labels);
    patch.source.first_voxel = std::exchange(filled, filled + volume(patch.source.size));
  }
  return patches;
}

}  // namespace ingot
