#include "launcher/pipeline/record.h"

#include <fcntl.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <fstream>

#include "engine/error.h"
#include "io/documents.h"
#include "launcher/pipeline/digests.h"

namespace ingot {
namespace {

// File names are stored in hex, since they need not be UTF-8 and JSON must be.
Json digests_to_json(const TaskRecord::Digests& digests) {
  Json list = Json::array();
  for (const auto& [name, digest] : digests)
    list.push_back(Json::array({boost::algorithm::hex(name), digest}));
  return list;
}

TaskRecord::Digests digests_in(const Json& list) {
  TaskRecord::Digests digests;
  for (const Json& pair : list)
    digests[boost::algorithm::unhex(pair.at(0).get<std::string>())] = pair.at(1);
  return digests;
}

}  // namespace

std::optional<TaskRecord> TaskRecord::read(const fs::path& file) {
  if (std::error_code absent; !fs::exists(file, absent)) return std::nullopt;
  const Json tree = parse_json(read_file(file, size_t{1} << 30), file);
  try {
    TaskRecord record{tree.at("state"),
                      tree.at("pipeline"),
                      tree.at("fingerprint"),
                      tree.at("origins"),
                      tree.value("settings_of_model", ""),
                      digests_in(tree.value("read", Json::array())),
                      digests_in(tree.at("written")),
                      tree.contains("read"),
                      tree.at("printed")};
    std::ifstream journal(journal_of(file));
    // Skip a last line with no newline: the task was killed before it published that file.
    for (std::string line; std::getline(journal, line) && !journal.eof();) {
      for (const auto& [name, digest] : digests_in(Json::parse(line)))
        record.written[name] = digest;
    }
    return record;
  } catch (const std::exception&) {
    refuse("{}: is damaged. Remove it", file.string());
  }
}

void TaskRecord::write(const fs::path& file, fs::perms permissions) const {
  make_folder(file.parent_path());
  write_file(file,
             {to_json_text({{"state", state},
                            {"pipeline", pipeline},
                            {"fingerprint", fingerprint},
                            {"origins", origins},
                            {"settings_of_model", settings_of_model},
                            {"read", digests_to_json(read_files)},
                            {"written", digests_to_json(written)},
                            {"printed", printed}}),
              "\n"},
             permissions);
  fs::remove(journal_of(file));
}

void TaskWatcher::before_reading(const fs::path& path) {
  // Links are not resolved in the recorded name, since one may later point elsewhere.
  const fs::path input = fs::absolute(path);
  std::error_code absent;
  if (!fs::exists(input, absent) || is_partial_file(input)) return;
  const fs::path place = resolved(input.parent_path()) / input.filename();
  for (fs::path above = place; above.has_relative_path(); above = above.parent_path()) {
    if (places_.known.contains(above)) return;
    // A folder's digest omits any task's results inside it, so those must be recorded here.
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
  journal_->write(digests_to_json({{name, digest}}).dump() + '\n');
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
