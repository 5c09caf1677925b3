// The safetensors format: a header's length, the header in JSON, and then the tensors' bytes.
#pragma once

#include "engine/host_tensor.h"
#include "io/files.h"

namespace ingot {

struct TensorFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Atomically, with a checksum of the tensors among the metadata.
void write_safetensors(const fs::path& path, const TensorFile& file);

// Refuses a file that is cut short or malformed, or that fails its checksum.
TensorFile read_safetensors(const fs::path& path);

}  // namespace ingot
