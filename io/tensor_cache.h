// Prepared data on disk, by a checksum of all that it was made from.
#pragma once

#include <mutex>

#include "io/digest.h"
#include "io/safetensors.h"

namespace ingot {

class TensorCache {
 public:
  // With an empty path, it keeps nothing.
  explicit TensorCache(fs::path folder);

  // Runs `make` if the entry is absent or damaged. Any thread may call any of these.
  TensorFile get(const Digest& key, const std::function<TensorFile()>& make);
  // The same, for an entry that will be mapped. It refuses if that cannot be written.
  void keep(const Digest& key, const std::function<TensorFile()>& make) const;
  std::shared_ptr<const MappedTensors> map(const Digest& key) const;

 private:
  fs::path path_of(const Digest& key) const { return folder_ / (key.hex() + ".safetensors"); }
  TensorFile fetch(const Digest& key, const std::function<TensorFile()>& make,
                   const std::function<void(const std::system_error&)>& unwritable) const;

  fs::path folder_;
  std::once_flag warned_;
};

}  // namespace ingot
