// The optimizer step for all parameters: one reduction for the gradient norm, and then one pass
// that clips, applies weight decay, steps, writes the working copy in `dtype` and updates the EMA.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/optimizer/schedule.h"

namespace ingot {

// Each method follows its namesake in torch.optim.
struct UpdateParams {
  enum class Method : uint8_t { sgd, adam, adamw };

  Method method = Method::sgd;
  Schedule schedule = {};
  float momentum = 0;  // SGD's, or Adam's first beta
  bool nesterov = false;
  float second_beta = 0.999F;
  float epsilon = 1e-8F;
  float clip_norm = 0;  // 0 for no clipping
};

struct StepCounters {
  int64_t steps;
  int64_t updates;  // the steps that were not skipped
};

struct StepRecord {
  float loss;
  float gradient_norm;
  float rate;

  HOST_DEVICE bool skipped() const { return !std::isfinite(loss) || !std::isfinite(gradient_norm); }
};

namespace kernels {

// Parameters start at multiples of this, which also aligns them for cuBLASLt in bf16.
constexpr int64_t kParameterBlock = 128;

// An exponential moving average of all parameters, including those that are not trained.
struct Ema {
  int64_t count = 0;
  float* weights = nullptr;
  void* working = nullptr;
  float rate = 0;
};

// The state of the parameter group that can be paused. Its updates are counted separately, for
// Adam's bias correction.
struct GroupCounters {
  int64_t paused;
  int64_t updates;
};

struct Update {
  static constexpr std::string_view name = "update";
  DType dtype;  // of `working`
  UpdateParams params;
  int64_t count;
  float* weights;
  void* working;  // null if the weights are their own working copy
  const float* gradients;
  float* first_moment;
  float* second_moment;
  const float* decay;  // one for each parameter block
  const float* loss;
  StepCounters* counters;
  StepRecord* records;  // a ring buffer, which the host reads some steps later
  int record_count;
  Ema ema = {};
  GroupCounters* group = nullptr;
  const uint8_t* in_group = nullptr;  // for each parameter block

  // The gradient is read twice, and the weights and moments are each read and written once.
  Cost cost() const {
    const auto copy = double(working ? size_of(dtype) : 0);
    return {double(count) * ((second_moment ? 32 : 24) + copy) + double(ema.count) * (8 + copy)};
  }
};

}  // namespace kernels
}  // namespace ingot
