// wgrad by Winograd's F(4x4, 3x3). A job sums the transformed filter's gradient over one slab, for
// some outputs and some inputs, and only then transforms it back.
#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/winograd_blocks.h"
#include "kernels/cpu/conv/work_split.h"

namespace ingot::cpu {
namespace {

class WinogradWgrad {
 public:
  WinogradWgrad(Skeletons& on, const Convolution& k)
      : on_(on),
        k_(k),
        tiles_(k),
        rows_(tiles_.largest_block().rows()),
        x_rows_(tiles_.with_halo(tiles_.largest_block()).rows()),
        partials_(on, k, tiles_.blocks(), ceil_div(kMinSlabRows, rows_)),
        width_(
            channels_per_job(k.padded_inputs(), on.simd.panel, ceil_div(k.outputs, kMostChannels))),
        height_(channels_per_job(k.padded_outputs(), kChannelPack, ceil_div(k.inputs, width_))) {}

  void run() const {
    const Index3 jobs{partials_.slabs(), ceil_div(k_.inputs, width_),
                      ceil_div(k_.outputs, height_)};
    const int sum_rows = tiles_.slice_taps() * height_;
    const int64_t floats = PointMatrices::floats(x_rows_, pitch_for(width_)) +
                           PointMatrices::floats(rows_, pitch_for(height_)) +
                           PointMatrices::floats(sum_rows, width_);
    for_each_with_scratch(on_, volume(jobs), floats, [&](int64_t index, float* scratch) {
      const auto [slab, across, down] = unflatten(index, jobs);
      const Job job{slab,
                    Range{0, k_.padded_inputs()}.part(across, width_),
                    Range{0, k_.padded_outputs()}.part(down, height_),
                    {scratch, sum_rows, width_}};
      sum_slab(job);
      transform_back(job);
    });
    partials_.finish(on_);
  }

 private:
  static constexpr int kMinSlabRows = 384, kMostChannels = 128;

  struct Job {
    int slab;
    Range inputs, outputs;
    PointMatrices sums;  // [slice tap, output, input]
  };

  int channels_per_job(int channels, int unit, int64_t other_groups) const {
    return std::min(channels,
                    columns_per_job(channels, unit, kMostChannels, transform_columns(tiles_),
                                    partials_.slabs() * other_groups, on_.pool.size()));
  }

  void sum_slab(const Job& job) const {
    const PointMatrices x(job.sums.end(), x_rows_, pitch_for(width_));
    const PointMatrices dy(x.end(), rows_, pitch_for(height_));
    const Range blocks = partials_.blocks_of(job.slab);
    for (int index = blocks.first; index < blocks.end(); ++index) {
      const WinogradTiles::Block block = tiles_.block(index);
      transform_inputs(on_.simd, tiles_, block, Activation::x_of(k_), job.inputs, x);
      gather_tiles<kTileSide>(
          tiles_, block, Activation::y_of(k_), job.outputs, dy.pitch,
          [&](Range rows, Range part, const float* tile) {
            const int floats = rows.count * part.count;
            // One row at a time, because the size of a group depends on the thread count.
            for (int64_t row = 0; job.inputs.first == 0 && row < rows.count; ++row)
              partials_.add_to_bias(job.slab, part, tile + row * part.count, kTileResults, floats);
            on_.simd.transform_output_grad(tile, floats,
                                           dy.at(0, rows.first) + part.first - job.outputs.first,
                                           dy.step, floats);
          });
      for (int point = 0; point < kPoints; ++point) {
        for (int64_t tap = 0; tap < tiles_.slice_taps(); ++tap) {
          on_.simd.gemm({.rows = partials_.real_outputs(job.outputs),
                         .columns = job.inputs.count,
                         .depth = block.rows(),
                         .a = dy.at(point),
                         .a_row = 1,
                         .a_column = dy.pitch,
                         .b = x.at(point, tap * tiles_.rows_per_tap(block)),
                         .b_row = x.pitch,
                         .c = job.sums.at(point, tap * height_),
                         .c_row = width_,
                         .accumulates = index > blocks.first});
        }
      }
    }
  }

  void transform_back(const Job& job) const {
    alignas(64) float window[9][kMostChannels];
    for (int row = 0; row < job.outputs.count; ++row) {
      for (int tap = 0; tap < tiles_.slice_taps(); ++tap) {
        if (row < partials_.real_outputs(job.outputs)) {
          on_.simd.transform_filter_grad(job.sums.at(0, tap * height_ + row), job.sums.step,
                                         window[0], kMostChannels, job.inputs.count);
        } else {
          std::memset(window, 0, sizeof window);
        }
        for (int i = 0; i < 9; ++i) {
          float* to =
              partials_.filter(job.slab, job.outputs.first + row, tiles_.filter_tap(tap, i));
          std::copy_n(window[i], job.inputs.count, to + job.inputs.first);
        }
      }
    }
  }

  Skeletons& on_;
  const Convolution& k_;
  WinogradTiles tiles_;
  int rows_, x_rows_;  // of the largest block
  PartialGradients partials_;
  int width_, height_;  // a job's inputs and outputs
};

}  // namespace

void winograd_wgrad(Skeletons& on, const Convolution& k) { WinogradWgrad(on, k).run(); }

}  // namespace ingot::cpu
