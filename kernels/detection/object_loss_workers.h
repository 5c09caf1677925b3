#pragma once

#include "kernels/detection/object_loss.h"

namespace ingot::kernels {

HOST_DEVICE float sign_of(float x) { return float(x > 0) - float(x < 0); }

// The negative log-likelihood of a Laplace distribution, and its derivatives.
struct Laplace {
  static constexpr float kSurfaceScale = 40;
  float error, steepness, log_var;

  HOST_DEVICE Laplace(float difference, float log_variance, float scale = 1)
      : error(difference),
        steepness(scale * 1.4142F * expf(-log_variance / 2)),
        log_var(log_variance) {}
  HOST_DEVICE float loss() const { return steepness * fabsf(error) + log_var / 2; }
  HOST_DEVICE float d_error() const { return steepness * sign_of(error); }
  HOST_DEVICE float d_log_var() const { return (1 - steepness * fabsf(error)) / 2; }
};

template <class T>
HOST_DEVICE float log_sum_exp_of(const T* logits, int count) {
  const auto largest = float(logits[index_of_largest(logits, count)]);
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += expf(float(logits[i]) - largest);
  return largest + logf(sum);
}

template <class T>
struct LabelledSlot : SlotOutputs<T> {
  const SlotTarget& target;
  const DepthTarget* depth_targets;

  HOST_DEVICE LabelledSlot(const ObjectLoss& k, int index)
      : SlotOutputs<T>(k.heads, index),
        target(k.targets[index]),
        depth_targets(k.depth_targets + int64_t{index} * kRegionBins * k.heads.bins.count) {}

  HOST_DEVICE int bins() const { return this->heads.bins.count; }
  HOST_DEVICE float share_of_point() const { return 1 / float(kRegionBins * bins()); }
  HOST_DEVICE Laplace centre(const PointDepth& depth, float scale) const {
    return {depth.normalised * scale + depth.inward - target.depth, depth.log_var()};
  }
  // For an offset or size channel, these return the loss that it belongs to and its weight there.
  HOST_DEVICE static ObjectLoss::Sum sum_of_attribute(int channel) {
    return channel < HeadChannels::kSize ? ObjectLoss::kOffset3d : ObjectLoss::kSize3d;
  }
  HOST_DEVICE static float share_of_attribute(int channel) {
    return channel < HeadChannels::kSize ? 1 / 2.F : 1 / 3.F;
  }
};

template <class T>
struct ObjectLossWorker : WorkerBase<ObjectLoss> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSums<ObjectLoss::kCount>;

  HOST_DEVICE static Sum of_attributes(const LabelledSlot<T>& own) {
    const SlotTarget& target = own.target;
    Sum sum{};
    UNROLL
    for (int i = 0; i < RegionInputs::kChannels; ++i)
      sum.of[ObjectLoss::kOffset2d + i / 2] += fabsf(own.box[i] - target.box[i]) / 2;
    UNROLL
    for (int i = 0; i < HeadChannels::kHeading; ++i)
      sum.of[own.sum_of_attribute(i)] +=
          fabsf(own.attribute(i) - target.attributes[i]) * own.share_of_attribute(i);
    const auto heading = int(target.heading);
    sum.of[ObjectLoss::kHeading] =
        log_sum_exp_of(own.attributes() + HeadChannels::kHeading, kHeadings) -
        own.attribute(HeadChannels::kHeading + heading) +
        fabsf(own.attribute(HeadChannels::kResidual + heading) - target.residual);
    for (int bin = 0; bin < own.bins(); ++bin) {
      const int pair = HeadChannels::kBins + 2 * bin;
      sum.of[ObjectLoss::kDepth] += log_sum_exp_of(own.attributes() + pair, 2) -
                                    own.attribute(pair + int(target.in_bin[bin]));
    }
    sum.of[ObjectLoss::kObjects] = 1;
    return sum;
  }
  HOST_DEVICE Sum operator()(int64_t index) const {
    const int slot = int(index) / kRegionBins;
    const int point = int(index) % kRegionBins;
    if (!k.heads.regions.slots[slot].filled()) return {};
    const LabelledSlot<T> own(k, slot);
    Sum sum = point == 0 ? of_attributes(own) : Sum{};
    const float scale = own.depth_scale(point);
    for (int bin = 0; bin < own.bins(); ++bin) {
      const PointDepth depth = own.at(point, bin);
      if (own.target.in_bin[bin] > 0)
        sum.of[ObjectLoss::kDepth] += own.centre(depth, scale).loss() * own.share_of_point();
      const DepthTarget wanted = own.depth_targets[point * own.bins() + bin];
      if (wanted.counts == 0) continue;
      sum.of[ObjectLoss::kSurface] +=
          Laplace(depth.surface - wanted.surface, depth.surface_log_var, Laplace::kSurfaceScale)
              .loss() +
          Laplace(depth.inward - wanted.inward, depth.inward_log_var).loss();
      sum.of[ObjectLoss::kPoints] += 1;
    }
    return sum;
  }
  HOST_DEVICE void finish(const Sum& total) const {
    UNROLL
    for (int i = 0; i < round_up<int>(ObjectLoss::kCount, kChannelPack); ++i)
      k.sums[i] = i < ObjectLoss::kCount ? float(total.of[i]) : 0;
  }
};

template <class T>
void run(auto& on, const ObjectLoss& k) {
  reduce_planes<ObjectLossWorker<T>>(on, k, 1,
                                     int64_t{k.heads.regions.grid.all_slots()} * kRegionBins);
}

// One plane for each slot. Each point writes its own depth gradients, and the reduction over the
// points gives the gradient of the box.
template <class T>
struct ObjectLossGradWorker {
  using Sum = DoubleSums<RegionInputs::kChannels>;
  const ObjectLossGrad& k;
  int slot;
  bool filled;

  HOST_DEVICE ObjectLossGradWorker(const ObjectLossGrad& kernel, int plane)
      : k(kernel), slot(plane), filled(k.heads.regions.slots[plane].filled()) {}

  HOST_DEVICE static T* cleared_row(void* tensor, int pitch, int64_t row) {
    T* first = Column<T>({tensor, pitch}, 0).at(row);
    for (int i = 0; i < pitch; ++i) first[i] = T(0.F);
    return first;
  }
  HOST_DEVICE Sum operator()(int64_t index) const {
    T* row = cleared_row(k.depths_grad, k.heads.depths.pitch, int64_t{slot} * kRegionBins + index);
    if (!filled) return {};
    const LabelledSlot<T> own(k, slot);
    const auto point = int(index);
    const float scale = own.depth_scale(point);
    float d_scale = 0;
    for (int bin = 0; bin < own.bins(); ++bin) {
      const PointDepth depth = own.at(point, bin);
      std::array<float, DepthHeads::kCount> grad{};
      if (own.target.in_bin[bin] > 0) {
        const Laplace centre = own.centre(depth, scale);
        const float dy = k.sums[ObjectLoss::kDepth] * own.share_of_point();
        const float share = logistic(depth.surface_log_var - depth.inward_log_var);
        grad = {dy * centre.d_error() * scale * k.heads.bins.span(bin), dy * centre.d_error(),
                dy * centre.d_log_var() * share, dy * centre.d_log_var() * (1 - share)};
        d_scale += dy * centre.d_error() * depth.normalised;
      }
      if (const DepthTarget wanted = own.depth_targets[point * own.bins() + bin];
          wanted.counts > 0) {
        const Laplace surface(depth.surface - wanted.surface, depth.surface_log_var,
                              Laplace::kSurfaceScale);
        const Laplace inward(depth.inward - wanted.inward, depth.inward_log_var);
        const float dy = k.sums[ObjectLoss::kSurface];
        grad[DepthHeads::kSurface] += dy * surface.d_error();
        grad[DepthHeads::kInward] += dy * inward.d_error();
        grad[DepthHeads::kSurfaceLogVar] += dy * surface.d_log_var();
        grad[DepthHeads::kInwardLogVar] += dy * inward.d_log_var();
      }
      grad[DepthHeads::kSurface] *= depth.surface * (1 - depth.surface);
      UNROLL
      for (int head = 0; head < DepthHeads::kCount; ++head)
        row[head * own.bins() + bin] = T(grad[head]);
    }
    const Camera& camera = own.view.camera;
    Sum sum = own.box_grad(point, 0,
                           -d_scale * camera.pitch_sine() * own.unzoom() / camera.inverse_focal());
    sum.of[RegionInputs::kHeight] += d_scale * scale / own.unzoom() * own.unzoom_slope();
    return sum;
  }

  HOST_DEVICE static void cross_entropy_grad(T* to, const T* logits, int count, int right,
                                             float dy) {
    const float total = log_sum_exp_of(logits, count);
    for (int i = 0; i < count; ++i)
      to[i] = T(dy * (expf(float(logits[i]) - total) - float(i == right)));
  }
  HOST_DEVICE void write_attributes_grad() const {
    T* row = cleared_row(k.attributes_grad, k.heads.attributes.pitch, slot);
    if (!filled) return;
    const LabelledSlot<T> own(k, slot);
    const SlotTarget& target = own.target;
    for (int i = 0; i < HeadChannels::kHeading; ++i)
      row[i] = T(k.sums[own.sum_of_attribute(i)] * own.share_of_attribute(i) *
                 sign_of(own.attribute(i) - target.attributes[i]));
    const auto heading = int(target.heading);
    cross_entropy_grad(row + HeadChannels::kHeading, own.attributes() + HeadChannels::kHeading,
                       kHeadings, heading, k.sums[ObjectLoss::kHeading]);
    row[HeadChannels::kResidual + heading] =
        T(k.sums[ObjectLoss::kHeading] *
          sign_of(own.attribute(HeadChannels::kResidual + heading) - target.residual));
    for (int bin = 0; bin < own.bins(); ++bin) {
      const int pair = HeadChannels::kBins + 2 * bin;
      cross_entropy_grad(row + pair, own.attributes() + pair, 2, int(target.in_bin[bin]),
                         k.sums[ObjectLoss::kDepth]);
    }
  }
  HOST_DEVICE void finish(Sum total) const {
    if (k.attributes_grad) write_attributes_grad();
    if (!k.boxes_grad) return;
    if (filled) {
      const LabelledSlot<T> own(k, slot);
      UNROLL
      for (int i = 0; i < RegionInputs::kChannels; ++i)
        total.of[i] +=
            k.sums[ObjectLoss::kOffset2d + i / 2] * sign_of(own.box[i] - own.target.box[i]) / 2;
    }
    store8(static_cast<T*>(k.boxes_grad) + int64_t{slot} * kChannelPack,
           CameraRegion<T>::as_pack(total));
  }
};

template <class T>
void run(auto& on, const ObjectLossGrad& k) {
  reduce_planes<ObjectLossGradWorker<T>>(on, k, k.heads.regions.grid.all_slots(), kRegionBins);
}

struct WeighTermsWorker : WorkerBase<WeighTerms> {
  using WorkerBase::WorkerBase;
  struct Part {
    int sum, count, term;
    float factor;
  };

  HOST_DEVICE void operator()(int64_t /*only*/) const {
    using O = ObjectLoss;
    using W = WeighTerms;
    constexpr int kFocal = O::kCount;
    constexpr std::array<Part, 8> kParts{
        {{kFocal + FocalLoss::kLoss, kFocal + FocalLoss::kPeaks, W::kHeat, 1},
         {O::kOffset2d, O::kObjects, W::kOffset2d, 1},
         {O::kSize2d, O::kObjects, W::kSize2d, 1},
         {O::kOffset3d, O::kObjects, W::kOffset3d, 10},
         {O::kSize3d, O::kObjects, W::kSize3d, 10},
         {O::kHeading, O::kObjects, W::kHeading, 1},
         {O::kDepth, O::kObjects, W::kDepth, 10},
         {O::kSurface, O::kPoints, W::kDepth, 10}}};
    for (int i = 0; i < (k.total_grad ? round_up(W::kSums, kChannelPack) : kChannelPack); ++i)
      k.result[i] = 0;
    Float8 terms{};
    float total = 0;
    UNROLL
    for (const Part& part : kParts) {
      const float share = part.factor / fmaxf(k.sums[part.count], 1);
      terms[part.term] += share * k.sums[part.sum];
      total += k.weights[part.term] * share * k.sums[part.sum];
      if (k.total_grad) k.result[part.sum] = *k.total_grad * k.weights[part.term] * share;
    }
    if (!k.total_grad) *k.result = total;
    terms[int{W::kCount}] = 1;
    if (k.terms) store8(k.terms, std::isfinite(total) ? terms : Float8{});
  }
};

template <class T>
void run(auto& on, const WeighTerms& k) {
  map_planes<WeighTermsWorker>(on, k, 1, 1);
}

}  // namespace ingot::kernels
