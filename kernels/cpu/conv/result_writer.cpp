#include "kernels/cpu/conv/result_writer.h"

#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu {

using kernels::Float8;

ResultWriter::ResultWriter(Skeletons& on, const Convolution& k)
    : result_(Activation::result_of(k)), epilogue_(k.fused.epilogue) {
  constexpr std::array<Phase::Tap, 1> kOnlyTap{};
  for (int i = 0; i < k.fused.term_count; ++i) {
    const Convolution term = k.term(i);
    terms_.push_back({Activation::source_of(term), {on, term, kOnlyTap}});
  }
}

void ResultWriter::write(Voxels voxels, Range channels, float* sums, int64_t pitch,
                         float* scratch) const {
  for (const auto& [source, filter] : terms_) {
    for (size_t part = 0; part < filter.parts().size(); ++part) {
      source.gather(voxels, filter.parts()[part].channels, scratch, PackedFilter::kPatchPitch);
      filter.multiply(part, scratch, int(voxels.size()), channels, sums, pitch,
                      /*accumulates=*/true);
    }
  }

  if (result_.depth_to_space) return scatter_blocks(voxels, channels, sums, pitch);
  store(voxels, channels, sums, pitch);
}

// Stores may alias anything, so the loops read only local copies. The common epilogues get loops of
// their own, from which the compiler removes the other steps.
[[gnu::flatten]] void ResultWriter::store(Voxels voxels, Range channels, const float* sums,
                                          int64_t pitch) const {
  const int row_channels = result_.padded_channels();
  float* const result = result_.data;
  const auto store_with = [&](const kernels::Epilogue& e) {
    with_packs(channels.count, [&](auto packs) {
      for (const float* from = sums; const int64_t voxel : voxels) {
        for (int i = 0; voxel >= 0 && i < packs; ++i) {
          const int channel = channels.first + i * kChannelPack;
          const int64_t at = voxel * row_channels + channel;
          Float8 values = simd::load(from + int64_t{i} * kChannelPack);
          if (e.bias) values += simd::load(e.bias + channel);
          const Float8 gates =
              e.gate ? simd::load(static_cast<const float*>(e.gate) + at) : Float8{};
          simd::store(result + at, e.activate(values, gates, voxel, row_channels, channel));
        }
        from += pitch;
      }
    });
  };
  const kernels::Epilogue e = epilogue_;
  if (e.empty()) return store_with({});
  if (e.bias && e.relu && !e.key && !e.gate)
    return store_with({.bias = e.bias, .relu = true, .scale = e.scale});
  if (e.gate && !e.bias && !e.relu && !e.key) return store_with({.gate = e.gate, .scale = e.scale});
  store_with(e);
}

// A transposed convolution's only epilogue is a bias, which has the finer tensor's channels.
void ResultWriter::scatter_blocks(Voxels voxels, Range channels, const float* sums,
                                  int64_t pitch) const {
  const float* const bias = epilogue_.bias;
  for (const int64_t voxel : voxels) {
    result_.for_blocks(voxel, channels, [&](float* to, Range part, int fine_channel) {
      const float* from = sums + part.first - channels.first;
      for (int c = 0; c < part.count; c += kChannelPack)
        simd::store(to + c,
                    simd::load(from + c) + (bias ? simd::load(bias + fine_channel + c) : Float8{}));
    });
    sums += pitch;
  }
}

}  // namespace ingot::cpu
