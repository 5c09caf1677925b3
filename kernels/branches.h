// What follows a linear layer in a transformer. Each kernel adds the layer's bias on its way, and
// its gradient sums the bias's.
#pragma once

#include "kernels/dropping.h"
#include "kernels/gelu.h"
#include "kernels/skeletons.h"

namespace ingot::kernels {

// y = skip + drop_path(branch + bias).
struct AddBranch {
  DType dtype;
  Extent extent;
  Rows y;
  Rows branch;
  Rows skip;
  const float* bias;
  Dropping path;
};

template <class T>
struct AddBranchWorker {
  struct Loaded {
    Pack<T> branch, skip;
  };

  Column<T> y, branch, skip;
  Float8 bias;
  float factor;

  HOST_DEVICE AddBranchWorker(const AddBranch& k, int sample, int channel)
      : y(k.y, channel),
        branch(k.branch, channel),
        skip(k.skip, channel),
        bias(load8(k.bias + channel)),
        factor(k.path.factor(sample)) {}
  HOST_DEVICE Loaded load(int64_t row) const { return {branch.load(row), skip.load(row)}; }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    y.store(row, in.skip.widen() + (in.branch.widen() + bias) * factor);
  }
};

template <class T>
void run(auto& on, const AddBranch& k) {
  map_channels<AddBranchWorker<T>>(on, k, k.extent);
}

// y = gelu(x + bias).
struct Gelu {
  DType dtype;
  Extent extent;
  Rows y;
  Rows x;
  const float* bias;
};

template <class T>
struct GeluWorker {
  Column<T> y, x;
  Float8 bias;

  HOST_DEVICE GeluWorker(const Gelu& k, int /*sample*/, int channel)
      : y(k.y, channel), x(k.x, channel), bias(load8(k.bias + channel)) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return x.load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    y.store(row, gelu(in.widen() + bias));
  }
};

template <class T>
void run(auto& on, const Gelu& k) {
  map_channels<GeluWorker<T>>(on, k, k.extent);
}

// The gradient of Gelu's x if that is given, and otherwise that of AddBranch's branch.
struct BranchGrad {
  DType dtype;
  Extent extent;
  Rows dx;
  float* bias_grad;  // may be null
  Rows dy;
  Dropping path = {};
  Rows x = {};
  const float* bias = nullptr;
};

template <class T>
struct BranchGradWorker {
  static constexpr int kSums = 1;
  struct Loaded {
    Pack<T> dy, x;
    int64_t row;
  };

  const BranchGrad& k;
  Column<T> dx, dy, x;
  Float8 bias{};

  HOST_DEVICE BranchGradWorker(const BranchGrad& kernel, int /*sample*/, int channel)
      : k(kernel), dx(k.dx, channel), dy(k.dy, channel), x(k.x, channel) {
    if (x) bias = load8(k.bias + channel);
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    return {dy.load(row), x ? x.load(row) : Pack<T>{}, row};
  }
  HOST_DEVICE Terms<1> terms(const Loaded& in) const {
    const Float8 gradient = x ? gelu_grad(in.dy.widen(), in.x.widen() + bias)
                              : in.dy.widen() * k.path.factor(int(in.row / k.extent.voxels));
    dx.store(in.row, gradient);
    return {{gradient}};
  }
  HOST_DEVICE static void finish(const BranchGrad& k, int /*sample*/, int channel,
                                 const Totals<1>& totals) {
    if (k.bias_grad) k.bias_grad[channel] = float(totals[0]);
  }
};

template <class T>
void run(auto& on, const BranchGrad& k) {
  reduce_channels<BranchGradWorker<T>>(on, k, Extent{1, k.extent.rows(), k.extent.channels});
}

// Plain dropout, which is its own gradient.
struct DropValues {
  DType dtype;
  Extent extent;
  Rows y;
  Rows x;
  Dropping values;
};

template <class T>
struct DropValuesWorker {
  const DropValues& k;
  int sample, channel;

  HOST_DEVICE DropValuesWorker(const DropValues& kernel, int own_sample, int own_channel)
      : k(kernel), sample(own_sample), channel(own_channel) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return Column<T>(k.x, channel).load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    const int64_t item = (row - sample * k.extent.voxels) * k.extent.channels + channel;
    Column<T>(k.y, channel).store(row, in.widen() * k.values.factors(sample, item / kLanes));
  }
};

template <class T>
void run(auto& on, const DropValues& k) {
  map_channels<DropValuesWorker<T>>(on, k, k.extent);
}

}  // namespace ingot::kernels
