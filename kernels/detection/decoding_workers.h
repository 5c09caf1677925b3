#pragma once

#include "kernels/detection/decoding.h"
#include "kernels/detection/focal_loss_workers.h"

namespace ingot::kernels {

template <class T>
struct DecodeObjectsWorker : WorkerBase<DecodeObjects> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE int likeliest_bin(const SlotOutputs<T>& own) const {
    const auto odds = [&](int bin) {
      return own.attribute(HeadChannels::kBins + 2 * bin + 1) -
             own.attribute(HeadChannels::kBins + 2 * bin);
    };
    int best = 0;
    for (int bin = 1; bin < k.heads.bins.count; ++bin) best = odds(bin) > odds(best) ? bin : best;
    return best;
  }
  // Averages the points' depths, with weights of softmax(-stddev). The smallest stddev is
  // subtracted first, or every weight could underflow to zero.
  HOST_DEVICE static float mean_depth(const SlotOutputs<T>& own, int bin) {
    const auto stddev = [](const PointDepth& depth) {
      return expf(fminf(depth.log_var(), DecodeObjects::kMaxLogVar) / 2);
    };
    float min_stddev = INFINITY;
    for (int point = 0; point < kRegionBins; ++point)
      min_stddev = fminf(min_stddev, stddev(own.at(point, bin)));
    float sum = 0;
    float weights = 0;
    for (int point = 0; point < kRegionBins; ++point) {
      const PointDepth depth = own.at(point, bin);
      const float weight = expf(min_stddev - stddev(depth));
      sum += weight * (depth.normalised * own.depth_scale(point) + depth.inward);
      weights += weight;
    }
    return sum / weights;
  }
  HOST_DEVICE void operator()(int64_t index) const {
    const SlotGrid& grid = k.heads.regions.grid;
    const Slot slot = k.heads.regions.slots[index];
    Detection& found = k.found[index] = {};
    if (!slot.filled()) return;
    const SlotOutputs<T> own(k.heads, int(index));
    const Camera& camera = own.view.camera;
    const auto [across, down] = own.cell_size;
    const Rectangle box = own.on_map();
    found.class_id = float(slot.class_id);
    found.box = {box.left * across, box.top * down, box.right * across, box.bottom * down};

    const int heading = index_of_largest(own.attributes() + HeadChannels::kHeading, kHeadings);
    found.alpha = float(heading) * kHeadingStep + own.attribute(HeadChannels::kResidual + heading);
    if (found.alpha > kHalfTurn) found.alpha -= 2 * kHalfTurn;
    found.yaw = wrap_angle(found.alpha + camera.ray_angle(found.box.centre().x));

    found.height = own.attribute(HeadChannels::kSize);
    found.width = own.attribute(HeadChannels::kSize + 1);
    found.length = own.attribute(HeadChannels::kSize + 2);
    const Point2 centre{(own.cell.x + own.attribute(HeadChannels::kOffset)) * across,
                        (own.cell.y + own.attribute(HeadChannels::kOffset + 1)) * down};
    found.foot = camera.ray_through(centre) * mean_depth(own, likeliest_bin(own)) +
                 camera.up * (-found.height / 2) + Position{-camera.origin.x, -camera.origin.y, 0};
    if (fminf(found.height, fminf(found.width, found.length)) < 0) return;
    const int64_t row = index / grid.slots * grid.cells() + slot.cell;
    found.score = score_of(float(*Column<T>(k.heat, slot.class_id).at(row)));
  }
};

template <class T>
void run(auto& on, const DecodeObjects& k) {
  map_planes<DecodeObjectsWorker<T>>(on, k, 1, k.heads.regions.grid.all_slots());
}

}  // namespace ingot::kernels
