// The forward pass by Winograd's F(4x4, 3x3), with a quarter of a direct sum's multiplications.
// dgrad is the same, with the filter mirrored and transposed. A job transforms a block of tiles,
// runs one GEMM for each point, and transforms the sums back, so no transformed activation leaves
// the cache.
#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/result_writer.h"
#include "kernels/cpu/conv/winograd_blocks.h"
#include "kernels/cpu/conv/work_split.h"

namespace ingot::cpu {
namespace {

class WinogradCorrelation {
 public:
  WinogradCorrelation(Skeletons& on, const Convolution& k)
      : on_(on),
        k_(k),
        source_(Activation::source_of(k)),
        results_{0, Activation::result_of(k).padded_channels()},
        tiles_(k),
        writer_(on, k),
        panel_(std::min(on.simd.panel, results_.count)),
        depth_(tiles_.slice_taps() * source_.channels),
        filter_width_(filter_width()),
        filter_(on.scratch<float>(PointMatrices::floats(depth_, filter_width_)), depth_,
                filter_width_) {}

  void run() const {
    const size_t shared = on_.used();
    for (int i = 0; i * filter_width_ < results_.count; ++i) {
      on_.rewind(shared);
      transform_filter(results_.part(i, filter_width_));
      multiply_blocks(results_.part(i, filter_width_));
    }
  }

 private:
  // A transformed filter is four times as large. It is made for a few results at a time, so that it
  // stays in L3.
  int filter_width() const {
    constexpr int64_t kFloatsPerThread = 1 << 19;
    const int64_t most =
        std::max<int64_t>(kFloatsPerThread * on_.pool.size() / kPoints / depth_, kTileChannels);
    return round_up(ceil_div(results_.count, int(ceil_div<int64_t>(results_.count, most))), panel_);
  }

  // Each point's matrix is [panel, slice tap, source channel, result].
  void transform_filter(Range results) const {
    const int taps = tiles_.slice_taps(), last_tap = 9 * taps - 1;
    const Index3 jobs{ceil_div(results.count, panel_), taps,
                      ceil_div(source_.channels, kTileChannels)};
    const int64_t tap_floats = pitch_for(kTileChannels * panel_);
    for_each_with_scratch(on_, volume(jobs), 9 * tap_floats, [&](int64_t job, float* window) {
      const auto [panel, slice_tap, part] = unflatten(job, jobs);
      const Range sources = Range{0, source_.channels}.part(part, kTileChannels);
      const Range own = results.part(panel, panel_);
      if (own.count < panel_) std::fill_n(window, 9 * tap_floats, 0.F);
      for (int i = 0; i < 9; ++i) {
        const int tap = tiles_.filter_tap(slice_tap, i);
        pack_tap(k_, Activation::is_forward(k_) ? tap : last_tap - tap, sources, own,
                 window + i * tap_floats, panel_);
      }
      const int64_t row = (int64_t{panel} * taps + slice_tap) * source_.channels + sources.first;
      on_.simd.transform_filter(window, tap_floats, filter_.data + row * panel_, filter_.step,
                                sources.count * panel_);
    });
  }

  void multiply_blocks(Range results) const {
    const int64_t blocks = tiles_.blocks();
    const int width = columns_per_job(results.count, panel_, filter_width_,
                                      transform_columns(tiles_), blocks, on_.pool.size());
    const int rows = tiles_.largest_block().rows();
    const int input_rows = tiles_.with_halo(tiles_.largest_block()).rows();
    const int input_pitch = pitch_for(source_.padded_channels());
    const int sums_pitch = std::min(width, kTileChannels);
    const int64_t floats = PointMatrices::floats(input_rows, input_pitch) +
                           PointMatrices::floats(rows, sums_pitch) +
                           writer_.scratch_floats(kTileResults * kMostGroupRows);

    // A job takes a run of neighbouring blocks, since they read some of the same voxels.
    const int64_t runs = std::min(blocks, 32 * int64_t{on_.pool.size()});
    for_each_with_scratch(
        on_, runs * ceil_div(results.count, width), floats, [&](int64_t job, float* scratch) {
          const PointMatrices inputs(scratch, input_rows, input_pitch);
          const PointMatrices sums(inputs.end(), rows, sums_pitch);
          const Range own = results.part(job / runs, width),
                      run = even_part(blocks, runs, job % runs);
          for (int index = run.first; index < run.end(); ++index) {
            const WinogradTiles::Block block = tiles_.block(index);
            transform_inputs(on_.simd, tiles_, block, source_, {0, source_.padded_channels()},
                             inputs);
            for (int i = 0; i * sums_pitch < own.count; ++i) {
              const Range columns = own.part(i, sums_pitch);
              multiply(block, inputs, {columns.first - results.first, columns.count}, sums);
              write(block, columns, sums);
            }
          }
        });
  }

  // Each slice tap reads the same rows of `inputs`, one dilation further on.
  void multiply(const WinogradTiles::Block& block, const PointMatrices& inputs,
                Range filter_columns, const PointMatrices& sums) const {
    for (int point = 0; point < kPoints; ++point) {
      on_.simd.gemm({.rows = block.rows(),
                     .columns = filter_columns.count,
                     .depth = source_.channels,
                     .a = inputs.at(point),
                     .a_row = inputs.pitch,
                     .b = filter_.at(point) + int64_t{filter_columns.first} * depth_,
                     .b_row = panel_,
                     .b_panel = int64_t{depth_} * panel_,
                     .c = sums.at(point),
                     .c_row = sums.pitch,
                     .batch = tiles_.slice_taps(),
                     .a_batch = tiles_.rows_per_tap(block) * inputs.pitch});
    }
  }

  void write(const WinogradTiles::Block& block, Range columns, const PointMatrices& sums) const {
    alignas(64) float tile[kTileResults * kGroupFloats];
    tiles_.for_rows<kTileSide>(
        block, rows_per_group(block, columns.count, sums.pitch), [&](Range rows, Voxels voxels) {
          const int floats = rows.count * columns.count;
          on_.simd.transform_output(sums.at(0, rows.first), sums.step, tile, floats, floats);
          writer_.write(voxels, columns, tile, columns.count, sums.end());
        });
  }

  Skeletons& on_;
  const Convolution& k_;
  Activation source_;
  Range results_;
  WinogradTiles tiles_;
  ResultWriter writer_;
  int panel_, depth_, filter_width_;
  PointMatrices filter_;
};

}  // namespace

void winograd_correlation(Skeletons& on, const Convolution& k) { WinogradCorrelation(on, k).run(); }

}  // namespace ingot::cpu
