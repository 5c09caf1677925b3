// The disk cache of preprocessed cases as a whole: its size limit, and eviction.
#pragma once

#include <array>

#include "io/files.h"

namespace ingot {

// Several runs may share a cache. Each lists the entries that it uses in a lease, a file that it
// keeps locked while it runs. A leased entry is never removed.
class CacheFolder {
 public:
  // Entries lie in these folders, as DIGEST.safetensors or DIGEST-VARIANT.safetensors. No other
  // file is touched, since --cache may name any folder.
  enum class Kind : uint8_t { unet, deepigeos, star, phtrans, fingerprints };
  static constexpr std::array kFolderNames{"cases", "deepigeos", "faces", "phtrans",
                                           "fingerprints"};

  struct Usage {
    int64_t entries = 0;
    uintmax_t bytes = 0;
    uintmax_t leased_bytes = 0;
  };

  explicit CacheFolder(fs::path root) : root_(std::move(root)) {}

  fs::path folder_of(Kind kind) const { return root_ / kFolderNames.at(size_t(kind)); }

  // Returns the size limit in bytes. The default is a tenth of the disk, and at most 100 GiB.
  uintmax_t limit() const;
  void set_limit(uintmax_t bytes) const;

  Usage usage() const;
  // Removes each entry that has a newer variant, and then the least recently used ones, until at
  // most `max_bytes` are left.
  void trim(uintmax_t max_bytes) const;

  class Lease {
   public:
    explicit Lease(const CacheFolder& cache);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // Leases an entry, which need not exist yet, and marks it as recently used.
    void add(const fs::path& entry) const;

   private:
    fs::path path_;
    std::optional<File> file_;
  };

 private:
  fs::path leases() const { return root_ / ".ingot-leases"; }
  fs::path limit_file() const { return root_ / ".ingot-limit"; }

  fs::path root_;
};

}  // namespace ingot
