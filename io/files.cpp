#include "io/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "engine/error.h"
#include "io/digest.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr std::string_view kPartialPrefix = ".ingot-partial-";

[[noreturn]] void fail(std::string_view action, const fs::path& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path.string()));
}

class StagingFolder {
 public:
  explicit StagingFolder(const fs::path& parent) {
    std::string name = parent / fmt::format("{}XXXXXX", kPartialPrefix);
    if (!mkdtemp(name.data())) fail("write in", parent);
    path_ = name;
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace

File::File(fs::path path, int flags, fs::perms permissions)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), flags | O_CLOEXEC, mode_t(permissions))) {
  if (descriptor_ < 0) fail("open", path_);
}

File::~File() { close(descriptor_); }

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("write", path_);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail("write", path_);  // EINVAL: cannot be synced
}

// Some network file systems have no locks. A run there goes on without one.
bool File::try_lock() const {
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::lock(int operation) const {
  while (flock(descriptor_, operation) != 0 && errno == EINTR) {
  }
}

MappedFile::MappedFile(const fs::path& path) {
  map(File(path, O_RDONLY), fs::file_size(path), PROT_READ);
}

MappedFile::MappedFile(const fs::path& path, size_t size) {
  const File file(path, O_RDWR | O_CREAT | O_EXCL);
  errno = posix_fallocate(file.descriptor_, 0, off_t(size));
  if (errno != 0) fail("write", path.filename());
  map(file, size, PROT_READ | PROT_WRITE);
}

MappedFile::~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

void MappedFile::map(const File& file, size_t size, int protection) {
  void* start = mmap(nullptr, size, protection, MAP_SHARED, file.descriptor_, 0);
  if (start == MAP_FAILED) fail("map", file.path_);
  bytes_ = {static_cast<std::byte*>(start), size};
}

void MappedFile::release() const { madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED); }

std::string read_file(const fs::path& path, size_t limit) {
  announce_reading(path);
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (error) refuse("{}: cannot be read: {}. Check the path", path.string(), error.message());
  if (size > limit) {
    refuse("{}: is {} MiB, and such a file may be at most {} MiB. Check that it is the right file",
           path.string(), size >> 20, limit >> 20);
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    refuse("{}: cannot be read: {}. Check its permissions", path.string(), std::strerror(errno));
  }
  return text;
}

std::string content_digest(const fs::path& file) {
  if (fs::is_empty(file)) return Digest().add("").hex();
  return Digest().add(MappedFile(file).bytes()).hex();
}

std::optional<std::string> file_stamp(const fs::path& file) {
  using namespace std::chrono;
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return std::nullopt;
  const nanoseconds changed = seconds(status.st_ctim.tv_sec) + nanoseconds(status.st_ctim.tv_nsec);
  const milliseconds resolution(status.st_ctim.tv_nsec == 0 ? 2000 : 20);
  if (abs(system_clock::now().time_since_epoch() - changed) < resolution) return std::nullopt;
  return fmt::format("{} {} {}.{} {}", status.st_size, status.st_ino, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, changed.count());
}

void publish(const fs::path& path, const std::function<void(const fs::path&)>& write,
             bool replace) {
  const fs::path folder = fs::absolute(path).parent_path();
  const StagingFolder staging(folder);
  write(staging.path() / path.filename());

  std::vector<fs::path> files(fs::directory_iterator(staging.path()), fs::directory_iterator{});
  std::ranges::partition(files,
                         [&](const fs::path& file) { return file.filename() != path.filename(); });
  FileWatcher* const watcher = FileWatcher::active();
  for (const fs::path& file : files) {
    // Companion files are replaced only along with the named file. Without it they belong to
    // something else, such as a renamed scan.
    const bool replaceable = replace && (file.filename() == path.filename() || fs::exists(path));
    if (!replaceable && fs::exists(folder / file.filename())) {
      refuse("{}: exists already. Move it away, or write to another folder",
             (folder / file.filename()).string());
    }
    if (watcher && fs::exists(folder / file.filename()))
      watcher->before_removing(folder / file.filename());
    File(file, O_RDONLY).sync();
  }
  for (const fs::path& file : files) {
    if (watcher) watcher->before_publishing(file, folder / file.filename());
    fs::rename(file, folder / file.filename());
  }
  File(folder, O_RDONLY).sync();
}

void write_file(const fs::path& path, const std::vector<std::string_view>& pieces,
                fs::perms permissions) {
  try {
    publish(path, [&](const fs::path& partial) {
      const File file(partial, O_WRONLY | O_CREAT | O_EXCL, permissions);
      for (const std::string_view piece : pieces) file.write(piece);
    });
  } catch (const std::system_error& error) {
    // Name the destination, and not the staged file.
    throw std::system_error(error.code(), "cannot write " + path.string());
  }
}

void discard(const fs::path& path) {
  if (!fs::exists(path)) return;
  if (FileWatcher* watcher = FileWatcher::active()) watcher->before_removing(path);
  fs::remove(path);
}

void remove_partial_files(const fs::path& folder, std::optional<std::chrono::hours> age) {
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(folder, gone)) {
    if (entry.path().filename().string().starts_with(kPartialPrefix) &&
        (!age || entry.last_write_time(gone) + *age < fs::file_time_type::clock::now()))
      fs::remove_all(entry.path(), gone);
  }
}

bool is_partial_file(const fs::path& file) {
  return file.parent_path().filename().string().starts_with(kPartialPrefix);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    refuse("{}: cannot be made a folder: {}. Choose another path", folder.string(),
           error.message());
}

fs::path nearest_existing(const fs::path& path) {
  fs::path nearest = fs::absolute(path);
  while (!fs::exists(nearest)) nearest = nearest.parent_path();
  return nearest;
}

void make_private_folder(const fs::path& folder) {
  if (folder.empty() || fs::exists(folder)) return;
  make_private_folder(folder.parent_path());
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail("make", folder);
}

std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  if (error) refuse("{}: cannot be listed: {}. Check the path", folder.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::vector<fs::path> folders{folder};
  std::set<fs::path> entered;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (!entered.insert(fs::weakly_canonical(folders[i])).second) continue;
    for (const fs::path& entry : visible_entries(folders[i])) {
      std::error_code broken_link;
      if (entry.filename() != "lost+found")
        (fs::is_directory(entry, broken_link) ? folders : files).push_back(entry);
    }
  }
  std::ranges::sort(files);
  return files;
}

fs::path find_child(const fs::path& folder, const std::string& name) {
  if (fs::exists(folder / name)) return folder / name;
  for (const fs::path& entry : visible_entries(folder)) {
    if (same_name(entry.filename().string(), name)) return entry;
  }
  return folder / name;
}

}  // namespace ingot
