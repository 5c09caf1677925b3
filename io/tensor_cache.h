// Prepared data on disk, by a checksum of all that it was made from.
#pragma once

#include <mutex>

#include "io/digest.h"
#include "io/safetensors.h"

namespace ingot {

class TensorCache {
 public:
  // With an empty path, it keeps nothing.
  explicit TensorCache(fs::path folder) : folder_(std::move(folder)) {}

  // Runs `make` if the entry is absent or damaged. Any thread may call it.
  TensorFile get(const Digest& key, const std::function<TensorFile()>& make);

 private:
  fs::path folder_;
  std::once_flag warned_;
};

}  // namespace ingot
