// Convolution as a GEMM of patches and the filter. A job gathers only its own patches, so they stay
// in cache. A pointwise convolution is the case of one tap.
#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/conv/result_writer.h"
#include "kernels/cpu/conv/work_split.h"

namespace ingot::cpu {
namespace {

constexpr int kMostColumns = 320;  // of a job's sums, so that they stay in L2
constexpr int kGatherColumns = 8;  // gathering a patch takes as long as this many columns

}  // namespace

void im2col_correlation(Skeletons& on, const Convolution& k) {
  const Activation source = Activation::source_of(k), result = Activation::result_of(k);
  const std::vector<Phase> phases = phases_of(k);
  std::vector<PackedFilter> filters;
  filters.reserve(phases.size());
  for (const Phase& phase : phases) filters.emplace_back(on, k, phase.taps);
  const ResultWriter writer(on, k);

  // The first phase has the most voxels. A job takes the same block of every phase, because those
  // read the same part of the source.
  const int64_t blocks = ceil_div<int64_t>(k.samples * volume(phases[0].count), kPatchRows);
  const Range all{0, result.padded_channels()};
  const int width = columns_per_job(all.count, on.simd.panel, kMostColumns, kGatherColumns, blocks,
                                    on.pool.size());
  const int groups = ceil_div(all.count, width), pitch = pitch_for(std::min(width, all.count));
  constexpr int64_t kPatchFloats = int64_t{kPatchRows} * PackedFilter::kPatchPitch;

  for_each_with_scratch(
      on, groups * blocks, kPatchFloats + int64_t{kPatchRows} * pitch,
      [&](int64_t job, float* patches) {
        float* const sums = patches + kPatchFloats;
        const Range columns = all.part(job / blocks, width);
        const int64_t first = job % blocks * kPatchRows;
        for (size_t i = 0; i < phases.size(); ++i) {
          const auto count =
              int(std::min<int64_t>(k.samples * volume(phases[i].count) - first, kPatchRows));
          if (count <= 0) continue;
          const PatchRows rows(phases[i], source.size, result.size, first, count);
          const std::vector<PatchPart>& parts = filters[i].parts();
          if (parts.empty())
            std::fill_n(sums, count * pitch, 0.F);  // the stride skips these voxels
          for (size_t part = 0; part < parts.size(); ++part) {
            rows.gather(source, parts[part], patches, PackedFilter::kPatchPitch);
            filters[i].multiply(part, patches, count, columns, sums, pitch,
                                /*accumulates=*/part > 0);
          }
          writer.write(rows.results(), columns, sums, pitch, patches);
        }
      });
}

// dw = dy' patches. A job sums one slab of voxels, for some outputs and one part of the patch.
void im2col_wgrad(Skeletons& on, const Convolution& k) {
  constexpr int kMostDepth = 160, kPatchPitch = kMostDepth + 16, kMinSlabBlocks = 8;
  constexpr int64_t kPatchFloats = int64_t{kPatchRows} * kPatchPitch;
  const Activation x = Activation::x_of(k), dy = Activation::y_of(k);
  const Phase phase = phases_of(k).front();
  const int64_t voxels = k.samples * volume(phase.count);
  const PartialGradients partials(on, k, ceil_div<int64_t>(voxels, kPatchRows), kMinSlabBlocks);
  const std::vector<PatchPart> parts = patch_parts(int(phase.taps.size()), k.inputs, kMostDepth);

  const Range all{0, k.padded_outputs()};
  const int height = columns_per_job(all.count, kChannelPack, kMostColumns, kGatherColumns,
                                     partials.slabs() * std::ssize(parts), on.pool.size());
  const int64_t groups = ceil_div(all.count, height), per_slab = groups * std::ssize(parts);
  const int dy_pitch = pitch_for(height);
  const int64_t dy_floats = int64_t{kPatchRows} * dy_pitch,
                sum_floats = int64_t{height} * kPatchPitch;

  for_each_with_scratch(
      on, partials.slabs() * per_slab, kPatchFloats + dy_floats + sum_floats,
      [&](int64_t job, float* patches) {
        float* const dy_rows = patches + kPatchFloats;
        float* const sums = dy_rows + dy_floats;
        const int64_t slab = job / per_slab, part_index = job % per_slab / groups;
        const PatchPart& part = parts[part_index];
        const Range outputs = all.part(job % groups, height);

        // The columns past the part's depth are unused, but must hold no slow subnormals.
        std::fill_n(patches, kPatchFloats, 0.F);
        std::fill_n(sums, sum_floats, 0.F);

        const Range blocks = partials.blocks_of(slab);
        for (int64_t block = blocks.first; block < blocks.end(); ++block) {
          const auto count = int(std::min<int64_t>(voxels - block * kPatchRows, kPatchRows));
          const PatchRows rows(phase, x.size, dy.size, block * kPatchRows, count);
          dy.gather(rows.results(), outputs, dy_rows, dy_pitch);
          rows.gather(x, part, patches, kPatchPitch);
          if (part_index == 0) partials.add_to_bias(slab, outputs, dy_rows, count, dy_pitch);
          on.simd.gemm({.rows = partials.real_outputs(outputs),
                        .columns = round_up(part.depth(), kChannelPack),
                        .depth = count,
                        .a = dy_rows,
                        .a_row = 1,
                        .a_column = dy_pitch,
                        .b = patches,
                        .b_row = kPatchPitch,
                        .c = sums,
                        .c_row = kPatchPitch,
                        .accumulates = true});
        }

        const int channels = part.channels.count,
                  padding = round_up(channels, kChannelPack) - channels;
        for (int row = 0; row < outputs.count; ++row) {
          for (int tap = 0; tap < part.taps.count; ++tap) {
            float* to = partials.filter(slab, outputs.first + row, part.taps.first + tap) +
                        part.channels.first;
            std::fill_n(std::copy_n(&sums[row * kPatchPitch + tap * channels], channels, to),
                        padding, 0.F);
          }
        }
      });
  partials.finish(on);
}

}  // namespace ingot::cpu
