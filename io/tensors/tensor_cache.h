// A disk cache of preprocessed tensors, keyed by a checksum of everything they were made from.
#pragma once

#include <mutex>
#include <set>

#include "io/digest.h"
#include "io/tensors/cache_folder.h"
#include "io/tensors/safetensors.h"

namespace ingot {

struct CacheKey {
  Digest source;
  // A digest of inputs that depend on the whole data set, such as a CT's normalisation. They change
  // with every added case, so a new variant evicts the old ones.
  std::optional<Digest> variant = {};
};

// Every entry that this object uses is leased, and cannot be evicted while the object exists.
class TensorCache {
 public:
  // An empty `root` turns caching off.
  TensorCache(const fs::path& root, CacheFolder::Kind kind);
  TensorCache(const TensorCache&) = delete;
  TensorCache& operator=(const TensorCache&) = delete;
  ~TensorCache();

  // Returns an entry, and runs `make` if it is absent or damaged. All methods are thread-safe.
  TensorFile get(const CacheKey& key, const std::function<TensorFile()>& make);
  // Makes sure that an intact entry is on disk. Refuses if it cannot be written.
  void keep(const CacheKey& key, const std::function<TensorFile()>& make);
  // Like `keep`, but leaves an existing entry unread, for `map` to verify when it is first needed.
  void keep_unverified(const CacheKey& key, const std::function<TensorFile()>& make);
  std::shared_ptr<const MappedTensors> map(const CacheKey& key,
                                           const std::function<TensorFile()>& make);
  // Copies an entry's named tensors into `to`, back to back. Once the entry's checksum has been
  // verified, later calls read only those tensors.
  void read_into(const CacheKey& key, const std::function<TensorFile()>& make,
                 const std::vector<std::string>& names, std::span<std::byte> to);

 private:
  fs::path path_of(const CacheKey& key) const;
  TensorFile fetch(const CacheKey& key, const std::function<TensorFile()>& make,
                   const std::function<void(const std::system_error&)>& unwritable);
  bool is_verified(const fs::path& entry);
  void lease(const fs::path& entry);
  void make_room(uintmax_t bytes);

  CacheFolder cache_;
  fs::path folder_;
  uintmax_t limit_ = 0;
  std::once_flag warned_;
  std::mutex mutex_;  // guards the members below
  std::optional<CacheFolder::Lease> lease_;
  std::set<fs::path> leased_;
  std::set<fs::path> checked_;        // verified, or written by this object
  std::optional<uintmax_t> written_;  // total bytes; unset before the first write
  uintmax_t room_until_ = 0;          // trim again once written_ passes this
};

}  // namespace ingot
