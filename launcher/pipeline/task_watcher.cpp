#include "launcher/pipeline/task_watcher.h"

#include <fcntl.h>

#include <algorithm>

#include "engine/error.h"
#include "launcher/pipeline/digests.h"

namespace ingot {

void TaskWatcher::before_reading(const fs::path& path) {
  // Links stay in the name, since one may later point elsewhere.
  const fs::path input = fs::absolute(path);
  std::error_code absent;
  if (!fs::exists(input, absent)) return;
  const fs::path place = resolved(input.parent_path()) / input.filename();
  for (fs::path above = place; above.has_relative_path(); above = above.parent_path()) {
    if (places_.known.contains(above)) return;
    // The digest of a folder leaves out any task's results within it.
    if (fs::exists(above / kTaskRecord, absent)) break;
  }
  const std::scoped_lock lock(mutex_);
  if (const auto [entry, added] = record_.read_files.emplace(input, ""); added)
    entry->second = input_digest(input);
}

void TaskWatcher::before_removing(const fs::path& path) {
  const std::string name = name_of(path);
  if (name.empty() || places_.overwrites) return;
  const std::scoped_lock lock(mutex_);
  const auto own = record_.written.find(name);
  if (own != record_.written.end() && own->second == content_digest(path)) return;
  refuse("{}: is not as this task wrote it, and would be replaced. Move it away", path.string());
}

void TaskWatcher::before_publishing(const fs::path& staged, const fs::path& path) {
  const std::string name = name_of(path);
  if (name.empty()) return;
  const std::string digest = content_digest(staged);
  const std::scoped_lock lock(mutex_);
  if (!journal_) journal_.emplace(places_.journal, O_WRONLY | O_CREAT | O_APPEND);
  journal_->write(TaskRecord::journal_line(name, digest));
  journal_->sync();
  record_.written[name] = digest;
}

std::string TaskWatcher::name_of(const fs::path& path) const {
  if (places_.results.empty()) return {};
  const fs::path name = (resolved(fs::absolute(path).parent_path()) / path.filename())
                            .lexically_relative(places_.results);
  const auto is_hidden = [](const fs::path& part) { return part.string().starts_with('.'); };
  const bool is_guarded = places_.guarded.empty() || name.parent_path() == places_.guarded;
  return is_guarded && std::ranges::none_of(name, is_hidden) ? name.string() : "";
}

}  // namespace ingot
