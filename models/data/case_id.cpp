#include "models/data/case_id.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace ingot {
namespace {

// SplitMix64's output function.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Sums a hash of each voxel's value and position. The position is taken as the distance to the
// nearer end of each axis, and the axes' terms are added, so neither direction nor order counts.
uint64_t symmetric_digest(const Index3& size, const auto& bits_at) {
  std::array<std::vector<uint64_t>, 3> terms;
  for (int a = 0; a < 3; ++a) {
    for (int i = 0; i < size[a]; ++i)
      terms[a].push_back(mixed(uint64_t(size[a]) << 32 | uint64_t(std::min(i, size[a] - 1 - i))));
  }
  uint64_t sum = 0;
  size_t index = 0;
  for (const uint64_t z : terms[0]) {
    for (const uint64_t y : terms[1]) {
      for (const uint64_t x : terms[2]) sum += mixed(z + y + x + bits_at(index++));
    }
  }
  return sum;
}

}  // namespace

uint64_t image_digest(std::span<const float> voxels, const Index3& size) {
  // Adding 0 turns -0 into 0, as saving in an integer type would.
  return symmetric_digest(size, [&](size_t i) { return std::bit_cast<uint32_t>(voxels[i] + 0.F); });
}

uint64_t image_digest(const Picture& picture) {
  return symmetric_digest({1, picture.height, picture.width}, [&](size_t i) {
    const auto [red, green, blue] = picture.pixels[i];
    return uint32_t(red << 16 | green << 8 | blue);
  });
}

std::vector<size_t> groups_of(std::span<const CaseId> cases) {
  std::vector<size_t> parents(cases.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](size_t i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  };
  const auto join = [&](auto& first_with, const auto& key, size_t i) {
    const auto [low, high] = std::minmax({root(first_with.emplace(key, i).first->second), root(i)});
    parents[high] = low;
  };
  std::map<uint64_t, size_t> by_digest;
  std::map<std::string, size_t> by_patient;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (cases[i].digest != 0) join(by_digest, cases[i].digest, i);
    if (!cases[i].patient.empty()) join(by_patient, cases[i].patient, i);
  }
  for (size_t i = 0; i < cases.size(); ++i) parents[i] = root(i);
  return parents;
}

}  // namespace ingot
