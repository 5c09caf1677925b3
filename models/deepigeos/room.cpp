#include "models/deepigeos/room.h"

#include "io/text.h"

namespace ingot::deepigeos {

// The last layers read the results of all five blocks together.
Room::Room(int width, const Runtime& runtime)
    : device_(runtime.device->description()),
      free_bytes_(double(runtime.device->free_bytes())),
      min_bytes_per_voxel_(5.0 * width * double(size_of(runtime.dtype))) {}

void Room::check(const Index3& size) const {
  if (const double least = double(volume(size)) * min_bytes_per_voxel_; least > free_bytes_) {
    refuse_size(size, fmt::format("the network needs over {}, and {} is free", format_bytes(least),
                                  format_bytes(free_bytes_)));
  }
}

void Room::refuse_size(const Index3& size, const std::string& cause) const {
  refuse(InputError::Cause::memory,
         "at {} voxels, it is too large for the device ({}): {}. Crop it, use a device with more "
         "memory, or train with a larger plan.spacing",
         fmt::join(size, "x"), device_, cause);
}

}  // namespace ingot::deepigeos
