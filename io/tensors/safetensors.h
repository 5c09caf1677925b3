// The safetensors format: a header's length, the header in JSON, and then the tensors' bytes.
#pragma once

#include "engine/host_tensor.h"
#include "io/files.h"

namespace ingot {

struct TensorFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Writes atomically, and adds a checksum of the contents to the metadata.
void write_safetensors(const fs::path& path, const TensorFile& file,
                       fs::perms permissions = kUsualPermissions);

// Refuses a file that is cut short or malformed, or that fails its checksum.
TensorFile read_safetensors(const fs::path& path);

// A memory-mapped safetensors file. Only touched pages are read, so the checksum is not verified.
class MappedTensors {
 public:
  explicit MappedTensors(const fs::path& path);

  template <class T>
  std::span<const T> values(const std::string& name) const {
    const std::span<const std::byte> bytes = tensors_.at(name);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

 private:
  MappedFile file_;
  std::map<std::string, std::span<const std::byte>> tensors_;
};

}  // namespace ingot
