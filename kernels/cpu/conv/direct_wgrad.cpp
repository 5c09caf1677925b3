// Direct convolution for wgrad. A *column* is eight adjacent values of the padded input, at a fixed
// offset from the voxel. A *tile* is three columns by four output channels. It is summed in twelve
// vector registers, over a block of voxels whose columns fit in L1.
#include <vector>

#include "kernels/cpu/conv/padded_volume.h"
#include "kernels/cpu/conv/providers.h"

namespace ingot::cpu {
namespace {

using kernels::Float8;

constexpr int kTileColumns = 3;
constexpr int kTileOutputs = 4;
constexpr int kTileFloats = kTileOutputs * kTileColumns * kChannelPack;
constexpr int kBlockVoxels = 160;
constexpr int kJobPanels = 12;
constexpr int kWantedJobs = 32;

using Columns = Float8[kTileColumns];
using Outputs = std::array<float, kTileOutputs>;

// Three columns over a block of voxels. The tiles of all output channels share them.
struct Panel {
  std::array<const float*, kTileColumns> columns;
  size_t voxels;
  std::array<int64_t, kBlockVoxels> offsets;
  Columns gathered[kBlockVoxels];
};

// A panel's first tile gathers the columns for the other tiles, and its FMAs hide those loads.
// Never inlined, because the loop needs every vector register.
template <bool Gathers>
[[gnu::noinline]] void add_tile(float* totals, Panel& panel, const Outputs* dy) {
  const auto columns = panel.columns;
  const size_t voxels = panel.voxels;
  Float8 sums[kTileOutputs][kTileColumns] = {};
  for (size_t voxel = 0; voxel < voxels; ++voxel) {
    const int64_t offset = panel.offsets[voxel];
    Columns x;
#pragma GCC unroll 3
    for (int c = 0; c < kTileColumns; ++c) {
      if constexpr (Gathers) {
        x[c] = panel.gathered[voxel][c] =
            *reinterpret_cast<const UnalignedFloat8*>(columns[c] + offset);
      } else {
        x[c] = panel.gathered[voxel][c];
      }
    }
#pragma GCC unroll 4
    for (int o = 0; o < kTileOutputs; ++o) {
      for (int c = 0; c < kTileColumns; ++c) sums[o][c] += x[c] * dy[voxel][o];
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kTileOutputs * kTileColumns; ++i, totals += kChannelPack) {
    kernels::store8(totals, kernels::load8(totals) + sums[i / kTileColumns][i % kTileColumns]);
  }
}

class Wgrad {
 public:
  explicit Wgrad(const kernels::Convolution& k)
      : k_(k),
        padded_(k.x, k.samples, k.size, k.inputs, k.window.padding, k.window.padding),
        voxels_(padded_.lattice(k.window.stride, k.output_size())),
        quads_(ceil_div(k.outputs, kTileOutputs)) {
    for (int tap = 0; tap < volume(k.window.kernel); ++tap) {
      const int64_t start = padded_.distance(k.window.shift(tap));
      while (columns_.empty() || columns_.back() + kChannelPack < start + k.inputs)
        columns_.push_back(columns_.empty() ? start
                                            : std::max(columns_.back() + kChannelPack, start));
      // A tap's columns are contiguous. With few channels, one column covers several taps.
      tap_offsets_.push_back((std::ssize(columns_) - 1) * kChannelPack + start - columns_.back());
    }
    columns_.resize(round_up<size_t>(columns_.size(), kTileColumns), columns_.back());
    const int64_t blocks = ceil_div<int64_t>(voxels_.voxels(), kBlockVoxels);
    slab_voxels_ = ceil_div(blocks, ceil_div<int64_t>(kWantedJobs, panel_jobs())) * kBlockVoxels;
  }

  size_t workspace_bytes() const {
    return size_t(padded_.floats() + slabs() * slab_floats()) * sizeof(float);
  }

  void run(float* workspace, ThreadPool& pool) const {
    padded_.fill(workspace, pool);
    float* partials = workspace + padded_.floats();
    pool.for_each(slabs() * panel_jobs(), [&](int64_t job) {
      const int64_t slab = job / panel_jobs();
      sum_slab(partials + slab * slab_floats(), workspace, slab, job % panel_jobs());
    });
    pool.for_each(k_.padded_outputs() / kTileOutputs,
                  [&](int64_t quad) { merge_slabs(partials, quad); });
  }

 private:
  int64_t panels() const { return std::ssize(columns_) / kTileColumns; }
  int64_t panel_jobs() const { return ceil_div<int64_t>(panels(), kJobPanels); }
  int64_t slabs() const { return ceil_div(voxels_.voxels(), slab_voxels_); }
  int64_t slab_floats() const { return panels() * quads_ * kTileFloats; }

  // `partial` is [panel, quad of outputs, output, column, lane].
  void sum_slab(float* partial, const float* x, int64_t slab, int64_t job) const {
    const int64_t first_panel = job * panels() / panel_jobs(),
                  end_panel = (job + 1) * panels() / panel_jobs();
    std::fill(partial + first_panel * quads_ * kTileFloats,
              partial + end_panel * quads_ * kTileFloats, 0.F);
    Panel panel;
    std::vector<Outputs> dy(quads_ * kBlockVoxels);
    const int64_t start = slab * slab_voxels_,
                  end = std::min(start + slab_voxels_, voxels_.voxels());
    for (int64_t first = start; first < end; first += kBlockVoxels) {
      panel.voxels = size_t(std::min<int64_t>(end - first, kBlockVoxels));
      voxels_.list_offsets(first, {panel.offsets.data(), panel.voxels});
      for (size_t voxel = 0; voxel < panel.voxels; ++voxel) {
        const Outputs* from = static_cast<const Outputs*>(k_.y) +
                              (first + voxel) * (k_.padded_outputs() / kTileOutputs);
        for (int64_t quad = 0; quad < quads_; ++quad) dy[quad * kBlockVoxels + voxel] = from[quad];
      }

      for (int64_t p = first_panel; p < end_panel; ++p) {
        for (int c = 0; c < kTileColumns; ++c)
          panel.columns[c] = x + columns_[p * kTileColumns + c];
        for (int64_t quad = 0; quad < quads_; ++quad) {
          (quad == 0 ? add_tile<true>
                     : add_tile<false>)(partial + (p * quads_ + quad) * kTileFloats, panel,
                                        &dy[quad * kBlockVoxels]);
        }
      }
    }
  }

  void merge_slabs(const float* partials, int64_t quad) const {
    const int64_t per_output = k_.filter_elements() / k_.padded_outputs();
    std::vector<float> totals(columns_.size() * kChannelPack);
    for (int64_t output = quad * kTileOutputs; output < (quad + 1) * kTileOutputs; ++output) {
      float* dw = static_cast<float*>(k_.w) + output * per_output;
      std::fill_n(dw, per_output, 0.F);
      if (output >= k_.outputs) continue;
      constexpr int64_t kPanelFloats = int64_t{kTileColumns} * kChannelPack;
      for (int64_t panel = 0; panel < panels(); ++panel) {
        const float* from = partials + panel * quads_ * kTileFloats + output * kPanelFloats;
        Columns sums{};
        for (int64_t slab = 0; slab < slabs(); ++slab, from += slab_floats()) {
          for (int64_t c = 0; c < kTileColumns; ++c)
            sums[c] += kernels::load8(from + c * kChannelPack);
        }
        std::memcpy(&totals[panel * kPanelFloats], sums, sizeof sums);
      }
      for (const int64_t offset : tap_offsets_) {
        std::copy_n(&totals[offset], k_.inputs, dw);
        dw += k_.padded_inputs();
      }
    }
  }

  kernels::Convolution k_;
  PaddedVolume padded_;
  Lattice voxels_;
  int64_t quads_;
  int64_t slab_voxels_;  // a slab is a range of voxels with its own partial sums
  std::vector<int64_t> columns_;
  std::vector<int64_t> tap_offsets_;  // where each tap starts among the columns' lanes
};

}  // namespace

Launch prepare_direct_wgrad(const kernels::Convolution& k, ThreadPool& pool) {
  const Wgrad gradient(k);
  return {[gradient, &pool](std::byte* workspace) {
            gradient.run(reinterpret_cast<float*>(workspace), pool);
          },
          gradient.workspace_bytes()};
}

}  // namespace ingot::cpu
