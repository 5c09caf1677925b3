// Knows a case by its contents, so that no other name or file format hides a copy.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/image/picture.h"
#include "kernels/core/portable.h"

namespace ingot {

// Digests of decoded images. They stay the same when axes are exchanged or reversed, as converters
// and EXIF tags do. Model files store them, so the method must never change.
uint64_t image_digest(std::span<const float> voxels, const Index3& size);
uint64_t image_digest(const Picture& picture);

struct CaseId {
  std::string name;
  uint64_t digest = 0;       // 0 if the case has not been read
  std::string patient = {};  // empty if the data does not say
  // Other digests that the same case may have been recorded under.
  std::vector<uint64_t> aliases = {};

  // Returns the entry of a set or a map for this case's digest or an alias, or else its end.
  auto find_in(const auto& by_digest) const {
    auto found = digest == 0 ? by_digest.end() : by_digest.find(digest);
    for (size_t i = 0; found == by_digest.end() && i < aliases.size(); ++i)
      found = by_digest.find(aliases[i]);
    return found;
  }
  bool is_in(const auto& by_digest) const { return find_in(by_digest) != by_digest.end(); }
};

// Groups copies, and the cases of one patient. Returns the index of each case's first group member.
std::vector<size_t> groups_of(std::span<const CaseId> cases);

}  // namespace ingot
