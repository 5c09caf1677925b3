#pragma once

#include "kernels/optimizer/optimizer.h"

namespace ingot::kernels {

// Adam's bias corrections, 1 - beta^t, for its two moments.
struct BiasCorrections {
  float first, second;
};

struct UpdateCoefficients {
  float rate, gradient_scale;
  BiasCorrections of_rest, of_group;
  bool skipped, group_paused;
};

struct UpdatePass : Update {
  UpdateCoefficients* coefficients;
};

struct GradientNormWorker : WorkerBase<UpdatePass> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSum;

  HOST_DEVICE Sum operator()(int64_t pack) const {
    const Float8 gradient = load8(k.gradients + pack * kChannelPack);
    float squares = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) squares += gradient[i] * gradient[i];
    return {squares};
  }
  HOST_DEVICE void finish(const Sum& squares) const {
    StepCounters& counters = *k.counters;
    const StepRecord record{*k.loss, float(sqrt(squares.value)),
                            float(k.params.schedule.rate(counters.steps))};
    k.records[counters.steps % k.record_count] = record;
    ++counters.steps;
    if (!record.skipped()) ++counters.updates;
    const bool paused = !k.group || k.group->paused != 0;
    if (!record.skipped() && !paused) ++k.group->updates;
    const float clipped = fminf(1, k.params.clip_norm / (record.gradient_norm + 1e-6F));
    *k.coefficients = {record.rate,
                       k.params.clip_norm > 0 ? clipped : 1,
                       corrections(counters.updates),
                       corrections(paused ? 0 : k.group->updates),
                       record.skipped(),
                       paused};
  }
  HOST_DEVICE BiasCorrections corrections(int64_t updates) const {
    return {float(1 - pow(double(k.params.momentum), double(updates))),
            float(1 - pow(double(k.params.second_beta), double(updates)))};
  }
};

template <class T>
struct UpdateWorker {
  const UpdatePass& k;
  UpdateCoefficients now;
  bool active;

  HOST_DEVICE UpdateWorker(const UpdatePass& kernel, int /*plane*/)
      : k(kernel), now(*k.coefficients), active(!now.skipped) {}

  HOST_DEVICE bool in_group(int64_t at) const {
    return k.in_group && k.in_group[at / kParameterBlock] != 0;
  }
  HOST_DEVICE Float8 sgd_direction(int64_t at, const Float8& gradient) const {
    const Float8 velocity = load8(k.first_moment + at) * k.params.momentum + gradient;
    store8(k.first_moment + at, velocity);
    return k.params.nesterov ? gradient + velocity * k.params.momentum : velocity;
  }
  HOST_DEVICE Float8 adam_direction(int64_t at, const Float8& gradient) const {
    const float beta1 = k.params.momentum;
    const float beta2 = k.params.second_beta;
    const Float8 first = load8(k.first_moment + at) * beta1 + gradient * (1 - beta1);
    const Float8 second = load8(k.second_moment + at) * beta2 + gradient * gradient * (1 - beta2);
    store8(k.first_moment + at, first);
    store8(k.second_moment + at, second);
    const BiasCorrections corrections = in_group(at) ? now.of_group : now.of_rest;
    Float8 root = second / corrections.second;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) root[i] = sqrtf(root[i]);
    return first / corrections.first / (root + k.params.epsilon);
  }
  HOST_DEVICE Float8 step(int64_t at) const {
    const float decay = k.decay[at / kParameterBlock];
    Float8 weight = load8(k.weights + at);
    Float8 gradient = load8(k.gradients + at) * now.gradient_scale;
    if (k.params.method == UpdateParams::Method::adamw) {
      weight = weight * (1 - now.rate * decay);
    } else {
      gradient = gradient + weight * decay;
    }
    const bool sgd = k.params.method == UpdateParams::Method::sgd;
    weight = weight - (sgd ? sgd_direction(at, gradient) : adam_direction(at, gradient)) * now.rate;
    store8(k.weights + at, weight);
    if (k.working) store8(static_cast<T*>(k.working) + at, weight);
    return weight;
  }
  HOST_DEVICE void operator()(int64_t pack) const {
    const int64_t at = pack * kChannelPack;
    const bool trained = at < k.count && !(now.group_paused && in_group(at));
    const Float8 weight = trained ? step(at) : load8(k.weights + at);
    if (!k.ema.weights) return;
    const Float8 before = load8(k.ema.weights + at);
    const Float8 after = before + (weight - before) * k.ema.rate;
    store8(k.ema.weights + at, after);
    if (k.ema.working) store8(static_cast<T*>(k.ema.working) + at, after);
  }
};

template <class T>
void run(auto& on, const Update& k) {
  const UpdatePass pass{k, on.template scratch<UpdateCoefficients>(1)};
  reduce_planes<GradientNormWorker>(on, pass, 1, k.count / kChannelPack);
  map_planes<UpdateWorker<T>>(on, pass, 1, std::max(k.count, k.ema.count) / kChannelPack);
}

}  // namespace ingot::kernels
