// The learning rate as a function of the step. The device evaluates it, so a replayed step needs
// nothing from the host.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/core/portable.h"

namespace ingot {

struct Schedule {
  enum class Curve : uint8_t { constant, polynomial, cosine, milestones, steps };
  static constexpr int kMaxMilestones = 16;

  Curve curve = Curve::constant;
  double peak_rate = 0;
  double final_rate = 0;
  int64_t steps = 1;
  int64_t warmup_steps = 0;
  int64_t levels = 0;  // if not 0, the rate is a staircase of this many equal parts
  double power = 1;
  double factor = 1;  // applied at each milestone, or after each period
  double period = 1;  // as a fraction of the run
  int milestone_count = 0;
  std::array<double, kMaxMilestones> milestones{};  // as fractions of the run
  double warmup_rate = -1;     // the rate at step 0; if negative, peak_rate / warmup_steps
  bool counts_warmup = false;  // the curve starts at step 0, not after the warm-up
  int64_t warmup_levels = 0;   // if not 0, warm up along half a cosine in this many stairs
  double cosine_span = 1;      // the fraction of the run that the cosine takes to fall

  HOST_DEVICE static double falling(double progress) {
    return (1 + cos(3.141592653589793 * progress)) / 2;
  }
  HOST_DEVICE double rate(int64_t step) const {
    if (step < warmup_steps) {
      if (warmup_rate < 0) return peak_rate * double(step + 1) / double(warmup_steps);
      if (warmup_levels == 0)
        return warmup_rate + (peak_rate - warmup_rate) * double(step) / double(warmup_steps);
      const int64_t level = step * warmup_levels / warmup_steps;
      return peak_rate + (warmup_rate - peak_rate) * falling(double(level) / double(warmup_levels));
    }
    const int64_t start = counts_warmup ? 0 : warmup_steps;
    const int64_t span = std::max<int64_t>(steps - start, 1);
    const int64_t done = std::min(step - start, span);
    const int64_t level = done * levels / span;
    const double progress =
        levels > 0 ? double(level) / double(levels) : double(done) / double(span);
    double share = 1;
    switch (curve) {
      case Curve::constant:
        break;
      case Curve::polynomial:
        share = pow(1 - progress, power);
        break;
      case Curve::cosine:
        share = falling(progress / cosine_span);
        break;
      case Curve::milestones:
        for (int i = 0; i < milestone_count; ++i) share *= progress >= milestones[i] ? factor : 1;
        break;
      case Curve::steps:
        share = pow(factor, floor(progress / period * (1 + 1e-12)));  // 0.3 / 0.1 is below 3
        break;
    }
    return final_rate + (peak_rate - final_rate) * share;
  }
};

}  // namespace ingot
