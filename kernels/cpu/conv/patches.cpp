#include "kernels/cpu/conv/patches.h"

namespace ingot::cpu {

std::vector<Phase> phases_of(const Convolution& k) {
  constexpr Index3 kOnes{1, 1, 1};
  const ConvGeometry& window = k.window;
  if (k.pass != Convolution::Pass::dgrad) {
    Phase all{{}, kOnes, k.output_size(), window.stride};
    for (int tap = 0; tap < volume(window.kernel); ++tap)
      all.taps.push_back({tap, window.shift(tap)});
    return {all};
  }
  std::vector<Phase> phases;
  for (int64_t index = 0; index < volume(window.stride); ++index) {
    Phase phase{unflatten(index, window.stride), window.stride, {}, kOnes};
    for (int a = 0; a < 3; ++a)
      phase.count[a] = ceil_div(k.size[a] - phase.first[a], phase.step[a]);
    for (int tap = 0; tap < volume(window.kernel); ++tap) {
      Index3 shift = window.shift(tap);
      bool lands_on_phase = true;
      for (int a = 0; a < 3; ++a) {
        lands_on_phase &= (phase.first[a] - shift[a]) % phase.step[a] == 0;
        shift[a] = (phase.first[a] - shift[a]) / phase.step[a];
      }
      if (lands_on_phase) phase.taps.push_back({tap, shift});
    }
    if (volume(phase.count) > 0) phases.push_back(std::move(phase));
  }
  return phases;
}

std::vector<PatchPart> patch_parts(int taps, int channels, int depth) {
  const int part_channels = round_up(ceil_div(channels, ceil_div(channels, depth)), kChannelPack);
  const int most_taps = std::max(depth / channels, 1);
  std::vector<PatchPart> parts;
  for (int first = 0, count = 0; first < taps; first += count) {
    count = ceil_div(taps - first, ceil_div(taps - first, most_taps));  // parts of even size
    for (int i = 0; i * part_channels < channels; ++i)
      parts.push_back({{first, count}, Range{0, channels}.part(i, part_channels)});
  }
  return parts;
}

PatchRows::PatchRows(const Phase& phase, const Index3& source_size, const Index3& result_size,
                     int64_t first, int count)
    : phase_(phase), count_(count) {
  const auto [depth, height, width] = phase.count;
  const int stride = phase.stride[2], step = phase.step[2];
  for (int row = 0; row < count;) {  // one line along the last axis at a time
    const int64_t line = (first + row) / width, sample = line / height / depth;
    const Index3 index{int(line / height % depth), int(line % height), int((first + row) % width)};
    Index3 source, result;
    for (int a = 0; a < 3; ++a) {
      source[a] = index[a] * phase.stride[a];
      result[a] = phase.first[a] + index[a] * phase.step[a];
    }
    const int64_t source_voxel = sample * volume(source_size) + flatten(source, source_size);
    const int64_t result_voxel = sample * volume(result_size) + flatten(result, result_size);
    const int length = std::min(width - index[2], count - row);
    for (int i = 0; i < length; ++i, ++row) {
      at_[0][row] = source[0], at_[1][row] = source[1], at_[2][row] = source[2] + i * stride;
      sources_[row] = source_voxel + int64_t{i} * stride;
      results_[row] = result_voxel + int64_t{i} * step;
    }
  }
}

void PatchRows::gather(const Activation& source, const PatchPart& part, float* to,
                       int64_t pitch) const {
  const Index3 size = source.size;
  std::array<int64_t, kPatchRows> voxels;
  for (int tap = part.taps.first; tap < part.taps.end(); ++tap, to += part.channels.count) {
    const Index3 shift = phase_.taps[tap].shift;
    const int64_t offset = flatten(shift, size);
    for (int row = 0, rows = count_; row < rows; ++row) {
      int outside = 0;  // with no branch, so that the loop vectorises
      for (int a = 0; a < 3; ++a)
        outside |= int(unsigned(at_[a][row] + shift[a]) >= unsigned(size[a]));
      voxels[row] = (sources_[row] + offset) | -outside;
    }
    source.gather(std::span(voxels).first(count_), part.channels, to, pitch);
  }
}

}  // namespace ingot::cpu
