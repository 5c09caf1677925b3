// Lets a pipeline follow which files a task reads and writes, whatever its family.
#pragma once

#include "io/files.h"

namespace ingot {

// While it lives, it hears from every thread. There is one at a time, and no other thread may be
// using files when it begins or ends.
class FileWatcher {
 public:
  FileWatcher() { current = this; }
  FileWatcher(const FileWatcher&) = delete;
  FileWatcher& operator=(const FileWatcher&) = delete;
  virtual ~FileWatcher() { current = nullptr; }

  // Null if there is none.
  static FileWatcher* active() { return current; }

  virtual void before_reading(const fs::path& path) = 0;
  // Before a file that exists is replaced or discarded. It may refuse.
  virtual void before_removing(const fs::path& path) = 0;
  // Before `staged` is renamed to `path`.
  virtual void before_publishing(const fs::path& staged, const fs::path& path) = 0;

 private:
  static inline FileWatcher* current = nullptr;
};

// Whatever opens an input calls this first.
inline void announce_reading(const fs::path& path) {
  if (FileWatcher* watcher = FileWatcher::active()) watcher->before_reading(path);
}

}  // namespace ingot
