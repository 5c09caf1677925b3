// A filter's gradient. A *column* is one input channel at one tap; eight columns times one pack of
// outputs are summed in registers over a block of rows that stays in cache.
#include <vector>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/padded_volume.h"

namespace ingot::cpu {
namespace {

using kernels::Float8;

constexpr int kColumns = 8;
constexpr int kBlockVoxels = 256;

class FilterGrad {
 public:
  explicit FilterGrad(const kernels::Convolution& k)
      : k_(k),
        out_size_(k.output_size()),
        padded_(k.samples, k.size, k.inputs, k.window.padding, k.window.padding),
        packs_(k.padded_outputs() / kLanes),
        rows_(int64_t{k.samples} * out_size_[0] * out_size_[1]),
        block_rows_(ceil_div(kBlockVoxels, out_size_[2])),
        slab_rows_(round_up(ceil_div<int64_t>(rows_, ceil_div(64, packs_)), block_rows_)),
        slabs_(ceil_div(rows_, slab_rows_)) {
    for (int tap = 0; tap < volume(k.window.kernel); ++tap) {
      for (int channel = 0; channel < k.inputs; ++channel) {
        columns_.push_back(padded_.distance(k.window.shift(tap)) +
                           channel / kLanes * padded_.pack_stride() + channel % kLanes);
      }
    }
    columns_.resize(round_up<size_t>(columns_.size(), kColumns));  // the extra sums are dropped
  }

  size_t workspace_bytes() const {
    return size_t(padded_.floats() + slabs_ * packs_ * partial_floats()) * sizeof(float);
  }

  void run(std::byte* workspace, ThreadPool& pool) const {
    auto* x = reinterpret_cast<float*>(workspace);
    float* partials = x + padded_.floats();
    padded_.fill(x, static_cast<const float*>(k_.x), pool);
    pool.for_each(slabs_ * packs_, [&](int64_t job) {
      sum_slab(partials + job * partial_floats(), x, job / packs_, int(job % packs_));
    });
    pool.for_each(packs_, [&](int64_t pack) { merge_slabs(partials, int(pack)); });
  }

 private:
  int64_t partial_floats() const { return int64_t(columns_.size()) * kLanes; }

  void sum_slab(float* partial, const float* x, int64_t slab, int pack) const {
    std::fill_n(partial, partial_floats(), 0.F);
    const int width = out_size_[2];
    const Index3& stride = k_.window.stride;
    std::vector<const float*> starts;
    std::vector<kernels::Pack<float>> dy;
    const int64_t end = std::min((slab + 1) * slab_rows_, rows_);
    for (int64_t first = slab * slab_rows_; first < end; first += block_rows_) {
      starts.clear();
      dy.clear();
      for (int64_t row = first; row < std::min(first + block_rows_, end); ++row) {
        const auto [sample, d, h] = unflatten(row, {k_.samples, out_size_[0], out_size_[1]});
        starts.push_back(x + padded_.offset(sample, {d * stride[0], h * stride[1], 0}));
        const float* from =
            static_cast<const float*>(k_.y) + (row * width * packs_ + pack) * kLanes;
        for (int64_t w = 0; w < width; ++w)
          dy.push_back(kernels::load_pack(from + w * packs_ * kLanes));
      }
      for (size_t column = 0; column < columns_.size(); column += kColumns) {
        sum_block(partial + column * kLanes, &columns_[column], starts, dy.data()->lanes);
      }
    }
  }

  // Not inlined: it needs nearly every register for itself.
  [[gnu::noinline]] void sum_block(float* partial, const int64_t* columns,
                                   const std::vector<const float*>& starts, const float* dy) const {
    const int64_t step = int64_t{k_.window.stride[2]} * kLanes;
    const int64_t row_floats = int64_t{out_size_[2]} * kLanes;
    Float8 sums[kColumns] = {};
    for (const float* x : starts) {
      for (const float* end = dy + row_floats; dy != end; dy += kLanes, x += step) {
        const Float8 gradient = kernels::load8(dy);
        for (int c = 0; c < kColumns; ++c) sums[c] += gradient * x[columns[c]];
      }
    }
    for (int64_t c = 0; c < kColumns; ++c) {
      kernels::store8(partial + c * kLanes, kernels::load8(partial + c * kLanes) + sums[c]);
    }
  }

  void merge_slabs(const float* partials, int pack) const {
    const int64_t per_output = k_.filter_elements() / k_.padded_outputs();
    float* dw = static_cast<float*>(k_.w) + per_output * pack * kLanes;
    std::fill_n(dw, per_output * kLanes, 0.F);
    for (int64_t column = 0; column < volume(k_.window.kernel) * k_.inputs; ++column) {
      Float8 total{};
      for (int64_t slab = 0; slab < slabs_; ++slab) {
        total +=
            kernels::load8(partials + (slab * packs_ + pack) * partial_floats() + column * kLanes);
      }
      const int64_t at = column / k_.inputs * k_.padded_inputs() + column % k_.inputs;
      for (int lane = 0; lane < kLanes; ++lane) dw[lane * per_output + at] = total[lane];
    }
  }

  kernels::Convolution k_;
  Index3 out_size_;
  PaddedVolume padded_;
  int packs_;
  int64_t rows_, block_rows_, slab_rows_, slabs_;
  std::vector<int64_t> columns_;
};

}  // namespace

Launch prepare_direct_filter_grad(const kernels::Convolution& k, ThreadPool& pool) {
  const FilterGrad gradient(k);
  return {[gradient, &pool](std::byte* workspace) { gradient.run(workspace, pool); },
          gradient.workspace_bytes(), "direct"};
}

}  // namespace ingot::cpu
