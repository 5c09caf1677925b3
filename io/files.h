// Reading files, and writing them so that no failure leaves half of one.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

namespace fs = std::filesystem;

constexpr auto kUsualPermissions = fs::perms(0666);  // less the umask
constexpr auto kOwnerOnly = fs::perms::owner_read | fs::perms::owner_write;

// An open file descriptor. Failures throw std::system_error with the path.
class File {
 public:
  File(fs::path path, int flags, fs::perms permissions = kUsualPermissions);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  void write(std::string_view bytes) const;
  void sync() const;
  // False if another process holds the lock. It ends with this object, or with the process.
  bool try_lock() const;
  // Waits for flock's LOCK_SH or LOCK_EX.
  void lock(int operation) const;

 private:
  friend class MappedFile;

  fs::path path_;
  int descriptor_;
};

// A file as memory, whose pages the system reads when they are touched and may drop at any time.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  // A new file of zeros. Its room is taken now, since a full disk would later end the process.
  MappedFile(const fs::path& path, size_t size);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }
  // Stops counting the pages that were touched as this process's. What was written stays.
  void release() const;

 private:
  void map(const File& file, size_t size, int protection);

  std::span<std::byte> bytes_;
};

// Refuses a file that is missing, unreadable or larger than `limit`.
std::string read_file(const fs::path& path, size_t limit);

// `write` gets a path with the same name in a hidden folder, and may put other files beside it.
// They are synced and then renamed into place, the named one last. Until then, what was there
// survives.
void publish(const fs::path& path, const std::function<void(const fs::path&)>& write,
             bool replace = true);
void write_file(const fs::path& path, const std::vector<std::string_view>& pieces,
                fs::perms permissions = kUsualPermissions);
// Removes a result that a newer one has outdated, if it is there.
void discard(const fs::path& path);

constexpr std::chrono::hours kAbandonedAfter{24};
// Removes what `publish` leaves when its process is killed. Where others may be at work, `age`
// spares what is newer.
void remove_partial_files(const fs::path& folder, std::optional<std::chrono::hours> age = {});

// The path itself if it exists, or else the nearest folder above it that does.
fs::path nearest_existing(const fs::path& path);
// Refuses a path that cannot be made a folder.
void make_folder(const fs::path& folder);
// Makes it, and any missing folders above it, for their owner alone.
void make_private_folder(const fs::path& folder);
// Sorted, and without hidden files such as macOS's "._scan.nii.gz".
std::vector<fs::path> visible_entries(const fs::path& folder);
// The visible files at any depth, sorted. Each folder is entered once, however many links lead to
// it.
std::vector<fs::path> files_under(const fs::path& folder);
// `folder / name`, in whatever letter case it has there: Windows and macOS ignore the difference.
fs::path find_child(const fs::path& folder, const std::string& name);

}  // namespace ingot
