#include "io/tensor_cache.h"

#include "io/console.h"

namespace ingot {

TensorFile TensorCache::get(const Digest& key, const std::function<TensorFile()>& make) {
  if (folder_.empty()) return make();
  const fs::path path = folder_ / (key.hex() + ".safetensors");
  TensorFile file;
  try {
    return read_safetensors(path);
  } catch (const InputError&) {
    file = make();
  }
  // Training does not depend on the cache, so a failure to fill it is no reason to stop.
  try {
    fs::create_directories(folder_);
    write_safetensors(path, file);
  } catch (const std::system_error& error) {
    std::call_once(warned_,
                   [&] { warn(fmt::format("not all cases are cached: {}", error.what())); });
  }
  return file;
}

}  // namespace ingot
