// Reading files, and writing them atomically.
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

constexpr auto kUsualPermissions = fs::perms(0666);  // before the umask is applied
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
  // Takes an exclusive lock, or returns false if another process holds one. The lock is released
  // when this object is destroyed or the process ends.
  bool try_lock() const;
  // Waits for a lock. `operation` is flock's LOCK_SH or LOCK_EX.
  void lock(int operation) const;

 private:
  friend class MappedFile;

  fs::path path_;
  int descriptor_;
};

// A memory-mapped file.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  // Creates a file of zeros. Its disk space is reserved at once, since writing to the mapping on a
  // full disk would kill the process.
  MappedFile(const fs::path& path, size_t size);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }
  // Drops the touched pages from this process's resident memory. Written data is kept.
  void release() const;

 private:
  void map(const File& file, size_t size, int protection);

  std::span<std::byte> bytes_;
};

// Refuses a file that is missing, unreadable or larger than `limit`.
std::string read_file(const fs::path& path, size_t limit);

std::string content_digest(const fs::path& file);
// Returns text that any later change to the file will change, without reading it. As in git, that
// holds its size, its inode and its times, of which no program can set the last. Returns nothing
// if the file is missing, or so new that a further change might get the same time.
std::optional<std::string> file_stamp(const fs::path& file);

// Writes a file atomically. `write` gets a path with the same name in a hidden staging folder, and
// may put companion files beside it. All are synced and renamed into place, the named one last.
void publish(const fs::path& path, const std::function<void(const fs::path&)>& write,
             bool replace = true);
void write_file(const fs::path& path, const std::vector<std::string_view>& pieces,
                fs::perms permissions = kUsualPermissions);
// Removes an outdated result if it exists, and tells any FileWatcher first.
void discard(const fs::path& path);

constexpr std::chrono::hours kAbandonedAfter{24};
// Removes the staging folders that `publish` leaves when its process is killed. Pass `age` to spare
// the newer ones, if other processes may be writing to the folder.
void remove_partial_files(const fs::path& folder, std::optional<std::chrono::hours> age = {});
// Whether the file lies in such a folder.
bool is_partial_file(const fs::path& file);

// Returns the absolute path if it exists, or else its nearest ancestor that does.
fs::path nearest_existing(const fs::path& path);
// Refuses a path that cannot be made a folder.
void make_folder(const fs::path& folder);
// Creates the folder and any missing parents, with access for the owner only.
void make_private_folder(const fs::path& folder);
// Lists a folder in sorted order, without hidden files such as macOS's "._scan.nii.gz".
std::vector<fs::path> visible_entries(const fs::path& folder);
// Lists the visible files at any depth, sorted. Each folder is entered once, even through links.
std::vector<fs::path> files_under(const fs::path& folder);
// Returns `folder / name` as it is spelled on disk, since Windows and macOS ignore letter case.
fs::path find_child(const fs::path& folder, const std::string& name);

// Lets a pipeline observe the files that a task reads and writes, on any thread. Only one may exist
// at a time, and no other thread may be using files when it is created or destroyed.
class FileWatcher {
 public:
  FileWatcher() { current = this; }
  FileWatcher(const FileWatcher&) = delete;
  FileWatcher& operator=(const FileWatcher&) = delete;
  virtual ~FileWatcher() { current = nullptr; }

  // Returns null if there is no watcher.
  static FileWatcher* active() { return current; }

  virtual void before_reading(const fs::path& path) = 0;
  // Called before an existing file is replaced or discarded. It may throw to prevent that.
  virtual void before_removing(const fs::path& path) = 0;
  // Called before `staged` is renamed to `path`.
  virtual void before_publishing(const fs::path& staged, const fs::path& path) = 0;

 private:
  static inline FileWatcher* current = nullptr;
};

// Every function that opens an input file calls this first.
inline void announce_reading(const fs::path& path) {
  if (FileWatcher* watcher = FileWatcher::active()) watcher->before_reading(path);
}

}  // namespace ingot
