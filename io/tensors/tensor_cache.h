// Prepared data on disk, by a checksum of all that it was made from.
#pragma once

#include <mutex>
#include <set>

#include "io/digest.h"
#include "io/tensors/cache_folder.h"
#include "io/tensors/safetensors.h"

namespace ingot {

struct CacheKey {
  Digest source;
  // Of what the whole data set decides, such as a CT's normalisation. That changes with each case
  // that is added, so a new variant takes the place of the old ones.
  std::optional<Digest> variant = {};
};

// The entries that it has given stay in the cache for as long as it lives.
class TensorCache {
 public:
  // With an empty path, it keeps nothing.
  TensorCache(const fs::path& root, CacheFolder::Kind kind);
  TensorCache(const TensorCache&) = delete;
  TensorCache& operator=(const TensorCache&) = delete;
  ~TensorCache();

  // Runs `make` if the entry is absent or damaged. Any thread may call any of these.
  TensorFile get(const CacheKey& key, const std::function<TensorFile()>& make);
  // The same, for an entry that will be mapped. It refuses if that cannot be written.
  void keep(const CacheKey& key, const std::function<TensorFile()>& make);
  std::shared_ptr<const MappedTensors> map(const CacheKey& key) const;
  // Copies the named tensors of an entry, one after another. It reads nothing else of an entry that
  // it has already checked.
  void read_into(const CacheKey& key, const std::function<TensorFile()>& make,
                 const std::vector<std::string>& names, std::span<std::byte> to);

 private:
  fs::path path_of(const CacheKey& key) const;
  TensorFile fetch(const CacheKey& key, const std::function<TensorFile()>& make,
                   const std::function<void(const std::system_error&)>& unwritable);
  void lease(const fs::path& entry);
  void make_room(uintmax_t bytes);

  CacheFolder cache_;
  fs::path folder_;
  uintmax_t limit_ = 0;
  std::once_flag warned_;
  std::mutex mutex_;  // for the rest
  std::optional<CacheFolder::Lease> lease_;
  std::set<fs::path> leased_;
  std::set<fs::path> checked_;        // read with a good checksum, or written here
  std::optional<uintmax_t> written_;  // in bytes; nothing before the first entry
  uintmax_t room_until_ = 0;          // of those, before the cache is trimmed again
};

}  // namespace ingot
