// Whether a whole volume fits on the device, and what the user is told if not.
#pragma once

#include "engine/runtime.h"

namespace ingot::deepigeos {

class Room {
 public:
  // Takes the memory that is free now.
  Room(int width, const Runtime& runtime);

  // A quick bound, for before a volume is resampled.
  void check(const Index3& size) const;

  // Runs `allocate`, which gives the exact answer.
  auto fit(const Index3& size, const auto& allocate) const {
    try {
      return allocate();
    } catch (const OutOfMemory& error) {
      refuse_size(size, error.what());
    }
  }

 private:
  [[noreturn]] void refuse_size(const Index3& size, const std::string& cause) const;

  std::string device_;
  double free_bytes_;
  double min_bytes_per_voxel_;
};

}  // namespace ingot::deepigeos
