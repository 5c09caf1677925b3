#include "io/tensors/tensor_cache.h"

#include "io/console.h"

namespace ingot {

TensorCache::TensorCache(const fs::path& root, CacheFolder::Kind kind) : cache_(root) {
  if (root.empty()) return;
  folder_ = cache_.folder_of(kind);
  remove_partial_files(folder_, kAbandonedAfter);
}

TensorCache::~TensorCache() {
  if (!lease_) return;
  lease_.reset();  // so that this run's entries can be evicted too
  try {
    cache_.trim(cache_.limit());
  } catch (const std::exception& error) {
    warn(fmt::format("the cache is not trimmed: {}", error.what()));
  }
}

TensorFile TensorCache::get(const CacheKey& key, const std::function<TensorFile()>& make) {
  if (folder_.empty()) return make();
  return fetch(key, make, [&](const std::system_error& error) {
    std::call_once(warned_,
                   [&] { warn(fmt::format("not all cases are cached: {}", error.what())); });
  });
}

void TensorCache::keep(const CacheKey& key, const std::function<TensorFile()>& make) {
  fetch(key, make, [](const std::system_error& error) {
    refuse("the data does not fit in memory, nor in the cache: {}. Make room, or pass --cache DIR",
           error.what());
  });
}

void TensorCache::keep_unverified(const CacheKey& key, const std::function<TensorFile()>& make) {
  try {
    lease(path_of(key));
  } catch (const std::system_error&) {
    return keep(key, make);
  }
  if (!fs::exists(path_of(key))) keep(key, make);
}

std::shared_ptr<const MappedTensors> TensorCache::map(const CacheKey& key,
                                                      const std::function<TensorFile()>& make) {
  if (!is_verified(path_of(key))) keep(key, make);
  if (!fs::exists(path_of(key))) {
    throw std::runtime_error(
        fmt::format("{} was removed while the run read it. Pass --resume", path_of(key).string()));
  }
  return std::make_shared<const MappedTensors>(path_of(key));
}

void TensorCache::read_into(const CacheKey& key, const std::function<TensorFile()>& make,
                            const std::vector<std::string>& names, std::span<std::byte> to) {
  const auto copy = [&](std::span<const std::byte> bytes) {
    require(bytes.size() <= to.size(), "a cached sample is larger than it was");
    std::ranges::copy(bytes, to.begin());
    to = to.subspan(bytes.size());
  };
  const fs::path path = path_of(key);
  if (is_verified(path) && fs::exists(path)) {
    const MappedTensors file(path);
    for (const std::string& name : names) copy(file.values<std::byte>(name));
  } else {
    const TensorFile file = get(key, make);
    for (const std::string& name : names) copy(file.tensors.at(name).bytes());
  }
}

fs::path TensorCache::path_of(const CacheKey& key) const {
  return folder_ / fmt::format("{}{}.safetensors", key.source.hex(),
                               key.variant ? "-" + key.variant->hex() : "");
}

TensorFile TensorCache::fetch(const CacheKey& key, const std::function<TensorFile()>& make,
                              const std::function<void(const std::system_error&)>& unwritable) {
  const fs::path path = path_of(key);
  std::optional<std::system_error> failure;
  try {
    lease(path);
  } catch (const std::system_error& error) {
    failure = error;  // a cache that cannot be written may still be read
  }
  const auto checked = [&](TensorFile valid) {
    const std::scoped_lock lock(mutex_);
    checked_.insert(path);
    return valid;
  };
  TensorFile file;
  try {
    return checked(read_safetensors(path));
  } catch (const InputError&) {
    file = make();
  }
  try {
    if (failure) throw std::system_error(*failure);
    uintmax_t bytes = 0;
    for (const auto& [name, tensor] : file.tensors) bytes += tensor.bytes().size();
    make_room(bytes);
    make_private_folder(folder_);
    write_safetensors(path, file, kOwnerOnly);
    return checked(std::move(file));
  } catch (const std::system_error& error) {
    unwritable(error);
  }
  return file;
}

bool TensorCache::is_verified(const fs::path& entry) {
  const std::scoped_lock lock(mutex_);
  return checked_.contains(entry);
}

void TensorCache::lease(const fs::path& entry) {
  const std::scoped_lock lock(mutex_);
  if (leased_.contains(entry)) return;
  if (!lease_) lease_.emplace(cache_);
  lease_->add(entry);
  leased_.insert(entry);
}

// Trimming lists the whole cache, so each trim frees space for many entries. Trims get rarer once
// this run alone has filled the cache, since little is then left to evict.
void TensorCache::make_room(uintmax_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (!written_) limit_ = cache_.limit();
  const uintmax_t before = written_.value_or(0);
  written_ = before + bytes;
  if (*written_ <= room_until_) return;
  const uintmax_t room = std::max(bytes, std::max(limit_, before) / 20);
  cache_.trim(limit_ - std::min(room, limit_));
  room_until_ = before + room;
}

}  // namespace ingot
