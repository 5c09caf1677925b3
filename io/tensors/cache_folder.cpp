#include "io/tensors/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <regex>
#include <set>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr uintmax_t kLargestUsualLimit = uintmax_t{100} << 30;

struct CacheEntry {
  fs::path path;
  uintmax_t bytes;
  fs::file_time_type used;
  bool leased;
};

std::string name_in_lease(const fs::path& entry) {
  return entry.parent_path().filename() / entry.filename();
}

// Returns all leased entries. An unlocked lease was left by a killed run, and is removed.
std::set<std::string> leased_names(const fs::path& leases) {
  std::set<std::string> names;
  std::error_code gone;
  for (const fs::path& lease : visible_entries(leases)) {
    if (File(lease, O_RDWR | O_CREAT, kOwnerOnly).try_lock()) fs::remove(lease, gone);
    std::ifstream in(lease);
    for (std::string name; std::getline(in, name);) names.insert(name);
  }
  return names;
}

// Lists the cache's entries, most recently used first.
std::vector<CacheEntry> entries_in(const fs::path& root, const std::set<std::string>& leased) {
  static const std::regex entry_name(R"([0-9a-f]{16}(-[0-9a-f]{16})?\.safetensors)");
  std::vector<CacheEntry> entries;
  for (const char* kind : CacheFolder::kFolderNames) {
    std::error_code gone;
    for (const auto& file : fs::directory_iterator(root / kind, gone)) {
      if (!std::regex_match(file.path().filename().string(), entry_name)) continue;
      const uintmax_t bytes = file.file_size(gone);
      if (gone) continue;
      entries.push_back(
          {file, bytes, file.last_write_time(gone), leased.contains(name_in_lease(file))});
    }
  }
  std::ranges::sort(entries, std::greater<>(), &CacheEntry::used);
  return entries;
}

// Calls `use` with the entries, under a lock that stops other runs from leasing any meanwhile.
void with_entries(const fs::path& root, const fs::path& leases, const auto& use) {
  if (!fs::exists(root)) return;
  make_private_folder(leases);
  const File folder(leases, O_RDONLY);
  folder.lock(LOCK_EX);
  use(entries_in(root, leased_names(leases)));
}

}  // namespace

uintmax_t CacheFolder::limit() const {
  if (fs::exists(limit_file())) {
    const std::optional<int64_t> bytes = parse_integer(read_file(limit_file(), 32));
    if (!bytes || *bytes < 0)
      refuse("{}: is damaged. Run `ingot cache --limit-gb N`", limit_file().string());
    return *bytes;
  }
  return std::min(fs::space(nearest_existing(root_)).capacity / 10, kLargestUsualLimit);
}

void CacheFolder::set_limit(uintmax_t bytes) const {
  make_private_folder(root_);
  write_file(limit_file(), {std::to_string(bytes)});
}

CacheFolder::Usage CacheFolder::usage() const {
  Usage usage;
  with_entries(root_, leases(), [&](const std::vector<CacheEntry>& entries) {
    for (const CacheEntry& entry : entries) {
      ++usage.entries;
      usage.bytes += entry.bytes;
      usage.leased_bytes += entry.leased ? entry.bytes : 0;
    }
  });
  return usage;
}

void CacheFolder::trim(uintmax_t max_bytes) const {
  with_entries(root_, leases(), [&](const std::vector<CacheEntry>& entries) {
    std::set<std::string> digests;
    uintmax_t kept = 0;
    for (const CacheEntry& entry : entries) kept += entry.leased ? entry.bytes : 0;
    for (const CacheEntry& entry : entries) {
      const std::string name = name_in_lease(entry.path);
      const bool outdated = !digests.insert(name.substr(0, name.find_first_of("-."))).second;
      if (!entry.leased && !outdated) kept += entry.bytes;
      std::error_code not_ours;
      if (!entry.leased && (outdated || kept > max_bytes)) {
        fs::remove(entry.path, not_ours);
      } else {
        fs::permissions(entry.path, kOwnerOnly, not_ours);  // Ingot 0.1.0 let others read them
      }
    }
  });
  for (const char* kind : kFolderNames) remove_partial_files(root_ / kind, kAbandonedAfter);
}

CacheFolder::Lease::Lease(const CacheFolder& cache) {
  make_private_folder(cache.leases());
  std::random_device random;
  path_ = cache.leases() / fmt::format("{:08x}{:08x}", random(), random());
  const File folder(cache.leases(), O_RDONLY);
  folder.lock(LOCK_SH);
  file_.emplace(path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, kOwnerOnly).lock(LOCK_EX);
}

CacheFolder::Lease::~Lease() {
  std::error_code gone;
  fs::remove(path_, gone);
}

void CacheFolder::Lease::add(const fs::path& entry) const {
  const File folder(path_.parent_path(), O_RDONLY);
  folder.lock(LOCK_SH);
  file_->write(name_in_lease(entry) + '\n');
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
  chmod(entry.c_str(), mode_t(kOwnerOnly));
}

}  // namespace ingot
