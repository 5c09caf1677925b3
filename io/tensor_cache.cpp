#include "io/tensor_cache.h"

#include "io/console.h"

namespace ingot {

TensorCache::TensorCache(fs::path folder) : folder_(std::move(folder)) {
  remove_partial_files(folder_, kAbandonedAfter);
}

TensorFile TensorCache::get(const Digest& key, const std::function<TensorFile()>& make) {
  if (folder_.empty()) return make();
  return fetch(key, make, [&](const std::system_error& error) {
    std::call_once(warned_,
                   [&] { warn(fmt::format("not all cases are cached: {}", error.what())); });
  });
}

void TensorCache::keep(const Digest& key, const std::function<TensorFile()>& make) const {
  fetch(key, make, [](const std::system_error& error) {
    refuse("the data does not fit in memory, nor in the cache: {}. Make room, or pass --cache DIR",
           error.what());
  });
}

std::shared_ptr<const MappedTensors> TensorCache::map(const Digest& key) const {
  if (!fs::exists(path_of(key))) {
    throw std::runtime_error(
        fmt::format("{} was removed while the run read it. Pass --resume", path_of(key).string()));
  }
  return std::make_shared<const MappedTensors>(path_of(key));
}

TensorFile TensorCache::fetch(
    const Digest& key, const std::function<TensorFile()>& make,
    const std::function<void(const std::system_error&)>& unwritable) const {
  TensorFile file;
  try {
    return read_safetensors(path_of(key));
  } catch (const InputError&) {
    file = make();
  }
  try {
    fs::create_directories(folder_);
    write_safetensors(path_of(key), file);
  } catch (const std::system_error& error) {
    unwritable(error);
  }
  return file;
}

}  // namespace ingot
