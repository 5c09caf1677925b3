// The cache's prepared cases as a whole: how much room they take, and which give way.
#pragma once

#include <array>

#include "io/files.h"

namespace ingot {

// Several runs may share one. Each lists the entries that it uses in a *lease*, a file that it
// keeps locked while it lives, and nothing that a live run has leased is ever removed.
class CacheFolder {
 public:
  // Entries lie in these folders, as DIGEST.safetensors or DIGEST-VARIANT.safetensors. No other
  // file is touched, since --cache may name any folder.
  enum class Kind : uint8_t { unet, deepigeos, star, phtrans };
  static constexpr std::array kFolderNames{"cases", "deepigeos", "faces", "phtrans"};

  struct Usage {
    int64_t entries = 0;
    uintmax_t bytes = 0;
    uintmax_t leased_bytes = 0;
  };

  explicit CacheFolder(fs::path root) : root_(std::move(root)) {}

  fs::path folder_of(Kind kind) const { return root_ / kFolderNames.at(size_t(kind)); }

  // In bytes. Unless one was set, a tenth of the disk, and at most 100 GiB.
  uintmax_t limit() const;
  void set_limit(uintmax_t bytes) const;

  Usage usage() const;
  // Removes each entry of which a newer variant exists, and then the least recently used ones,
  // until at most `most_bytes` are left.
  void trim(uintmax_t max_bytes) const;

  class Lease {
   public:
    explicit Lease(const CacheFolder& cache);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // It also counts as a use of the entry, which need not exist yet.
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
