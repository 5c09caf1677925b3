#include "kernels/cpu/conv/result_writer.h"

#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu {

using kernels::Float8;
using simd::pack_at;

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

  // Stores may alias anything, so the loops read only local copies.
  const int row_channels = result_.padded_channels();
  const auto store_all = [=, result = result_.data + channels.first](auto packs, auto finish) {
    for (const float* from = sums; const int64_t voxel : voxels) {
      for (int c = 0; voxel >= 0 && c < packs * kChannelPack; c += kChannelPack)
        pack_at(result + voxel * row_channels + c) =
            finish(pack_at(from + c), voxel, channels.first + c);
      from += pitch;
    }
  };
  with_packs(channels.count, [&](auto packs) {
    if (epilogue_.empty())
      return store_all(packs, [](Float8 values, int64_t, int) { return values; });
    store_all(packs, [e = epilogue_, row_channels](Float8 values, int64_t voxel, int channel) {
      const auto* gate = static_cast<const float*>(e.gate);
      return e.activate(e.bias ? values + pack_at(e.bias + channel) : values,
                        gate ? pack_at(gate + voxel * row_channels + channel) : Float8{}, voxel,
                        row_channels, channel);
    });
  });
}

// A transposed convolution's only epilogue is a bias, which has the finer tensor's channels.
void ResultWriter::scatter_blocks(Voxels voxels, Range channels, const float* sums,
                                  int64_t pitch) const {
  const float* const bias = epilogue_.bias;
  for (const int64_t voxel : voxels) {
    result_.for_blocks(voxel, channels, [&](float* to, Range part, int fine_channel) {
      const float* from = sums + part.first - channels.first;
      for (int c = 0; c < part.count; c += kChannelPack)
        pack_at(to + c) = pack_at(from + c) + (bias ? pack_at(bias + fine_channel + c) : Float8{});
    });
    sums += pitch;
  }
}

}  // namespace ingot::cpu
