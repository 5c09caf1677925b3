#include "kernels/cpu/conv/operands.h"

#include "kernels/cpu/simd/transpose.h"
#include "kernels/norm/norm_workers.h"

namespace ingot::cpu {

using kernels::Float8;

namespace {

[[gnu::flatten]] void copy_rows(const float* first, int64_t source_pitch, Voxels voxels,
                                int channels, float* to, int64_t pitch) {
  with_packs(channels, [=](auto packs) {
    for (float* row = to; const int64_t voxel : voxels) {
      if (voxel < 0) [[unlikely]] {
        for (int64_t i = 0; i < packs; ++i) simd::store(row + i * kChannelPack, Float8{});
      } else {
        const float* from = first + voxel * source_pitch;
        for (int64_t i = 0; i < packs; ++i)
          simd::store(row + i * kChannelPack, simd::load(from + i * kChannelPack));
      }
      row += pitch;
    }
  });
}

}  // namespace

Activation Activation::x_of(const Convolution& k) {
  return {static_cast<float*>(k.x), k.size, k.inputs, k.fused.input_norm, k.fused.second_half};
}

Activation Activation::y_of(const Convolution& k) {
  return {static_cast<float*>(k.y), k.output_size(), k.outputs, {}, {}, k.fused.depth_to_space};
}

void Activation::gather(Voxels voxels, Range range, float* to, int64_t pitch) const {
  if (norm) return gather_normalised(voxels, range, to, pitch);
  if (second_half) return gather_halves(voxels, range, to, pitch);
  if (depth_to_space) return gather_blocks(voxels, range, to, pitch);
  copy_rows(data + range.first, padded_channels(), voxels, range.count, to, pitch);
}

void Activation::gather_halves(Voxels voxels, Range range, float* to, int64_t pitch) const {
  const int half = channels / 2, split = std::clamp(half, range.first, range.end());
  if (split > range.first)
    copy_rows(data + range.first, half, voxels, split - range.first, to, pitch);
  if (split < range.end()) {
    copy_rows(static_cast<const float*>(*second_half) + split - half, half, voxels,
              range.end() - split, to + split - range.first, pitch);
  }
}

void Activation::gather_blocks(Voxels voxels, Range range, float* to, int64_t pitch) const {
  for (const int64_t voxel : voxels) {
    for_blocks(voxel, range, [&](const float* from, Range part, int /*fine_channel*/) {
      for (int c = 0; c < part.count; c += kChannelPack)
        simd::store(to + part.first - range.first + c, simd::load(from + c));
    });
    to += pitch;
  }
}

void Activation::gather_normalised(Voxels voxels, Range range, float* to, int64_t pitch) const {
  const int64_t source_pitch = padded_channels(), per_sample = norm->extent.voxels;
  const float slope = norm->slope;
  while (!voxels.empty()) {
    // Takes the voxels of one sample at a time, since they share their statistics.
    const auto real = std::ranges::find_if(voxels, [](int64_t voxel) { return voxel >= 0; });
    const int sample = real == voxels.end() ? 0 : int(*real / per_sample);
    const Voxels own(voxels.begin(), std::find_if(real, voxels.end(), [&](int64_t voxel) {
                       return voxel >= (sample + 1) * per_sample;
                     }));
    for (int c = 0; c < range.count; c += kChannelPack) {
      const kernels::NormCoefficients affine(*norm, sample, range.first + c);
      const float* const first = data + range.first + c;
      for (float* row = to + c; const int64_t voxel : own) {
        simd::store(row, voxel < 0
                             ? Float8{}
                             : kernels::leaky_relu(
                                   affine.before_activation(
                                       simd::load(first + voxel * source_pitch) - affine.mean),
                                   slope));
        row += pitch;
      }
    }
    to += std::ssize(own) * pitch;
    voxels = voxels.subspan(own.size());
  }
}

void pack_tap(const Convolution& k, int tap, Range sources, Range results, float* to, int pitch) {
  const int64_t per_output = k.filter_elements() / k.padded_outputs();
  const float* const w = static_cast<const float*>(k.w) + int64_t{tap} * k.padded_inputs();
  if (Activation::is_forward(k)) {
    return simd::transpose(w + results.first * per_output + sources.first, per_output,
                           results.count, sources.count, to, pitch);
  }
  for (int r = 0; r < results.count; r += kChannelPack) {
    for (int64_t s = 0; s < sources.count; ++s)
      simd::store(to + s * pitch + r,
                  simd::load(w + (sources.first + s) * per_output + results.first + r));
  }
}

}  // namespace ingot::cpu
