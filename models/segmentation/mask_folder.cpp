#include "models/segmentation/mask_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>
#include <set>

#include "engine/error.h"
#include "io/console.h"
#include "io/digest.h"
#include "io/report/rows.h"
#include "io/text.h"
#include "io/volume/segments.h"

namespace ingot::segmentation {
namespace {

constexpr const char* kEndOfCall = "end";

std::string file_key(const fs::path& file) { return as_utf8(file.filename()); }

// A TIFF mask has no spacing of its own, so its scan's NAME.json is no part of it.
std::string mask_digest(const fs::path& file) {
  return is_picture_name(file) ? content_digest(file) : volume_digest(file);
}

}  // namespace

std::string volume_digest(const fs::path& path) {
  if (!is_volume(path)) return content_digest(path);
  Digest digest;
  for (const fs::path& file : files_of_volume(path)) digest.add(content_digest(file));
  return digest.hex();
}

MaskFolder::MaskFolder(fs::path folder, std::string prefix, std::span<const Segment> segments)
    : folder_(std::move(folder)),
      prefix_(std::move(prefix)),
      journal_(folder_ / fmt::format(".{}ingot-masks.jsonl", prefix_)),
      label_table_(to_label_descriptions(segments)) {
  read_journal();
}

// A line that a kill or a full disk cut short is passed over. Its file then counts as the user's.
void MaskFolder::read_journal() {
  std::ifstream in(journal_);
  for (std::string line; std::getline(in, line);) {
    std::vector<std::string> damaged;
    collect_errors(damaged, [&] {
      Json notes = parse_json(line, journal_);
      was_stopped_ = notes != kEndOfCall;
      if (notes.is_object() && notes["file"].is_string() && notes["digest"].is_string())
        notes_[{notes["file"].get<std::string>(), notes["digest"].get<std::string>()}] = notes;
    });
  }
}

// Several processes may share the folder, so a line is one write. It starts with its line end,
// which closes any line that was cut short.
void MaskFolder::append(const Json& notes) const {
  File(journal_, O_WRONLY | O_CREAT | O_APPEND).write('\n' + to_json_text(notes));
  // Whoever may replace masks here must be able to note them, which in a sticky folder such as /tmp
  // is nobody else. Only the journal's owner can allow that.
  const fs::perms of_folder = fs::status(folder_).permissions();
  if ((of_folder & fs::perms::sticky_bit) != fs::perms::none) return;
  constexpr fs::perms kOthersWrite = fs::perms::group_write | fs::perms::others_write;
  std::error_code not_ours;
  fs::permissions(journal_, of_folder & kOthersWrite, fs::perm_options::add, not_ours);
}

Json MaskFolder::notes_of(const fs::path& file) const {
  const auto first = notes_.lower_bound({file_key(file), ""});
  if (first == notes_.end() || first->first.first != file_key(file) || !fs::is_regular_file(file))
    return {};
  Json notes;
  std::vector<std::string> unreadable;
  collect_errors(unreadable, [&] {
    const auto found = notes_.find({file_key(file), mask_digest(file)});
    if (found != notes_.end()) notes = found->second;
  });
  return notes;
}

bool MaskFolder::was_begun(const fs::path& mask, const std::string& origin) const {
  return notes_.contains({file_key(mask), origin});
}

void MaskFolder::begin(const fs::path& mask, const std::string& origin) const {
  append({{"file", file_key(mask)}, {"digest", origin}});
}

void MaskFolder::add_mask(const fs::path& staged, const std::string& name,
                          const std::string& origin, const Json& volumes) const {
  append({{"file", file_key(staged)},
          {"digest", mask_digest(staged)},
          {"origin", origin},
          {"labels", Digest().add(label_table_).hex()},
          {"name", name},
          {"volumes_ml", volumes}});
}

void MaskFolder::write_table(const fs::path& name, const std::string& text,
                             const std::function<bool(const fs::path&)>& is_outdated) const {
  const std::string digest = Digest().add(text).hex();
  fs::path path = folder_ / (prefix_ + name.string());
  for (int number = 2; fs::exists(path); ++number) {
    if (fs::is_regular_file(path) && content_digest(path) == digest) return;
    if (!notes_of(path).is_null() && is_outdated(path)) break;
    path.replace_filename(
        fmt::format("{}{}-{}{}", prefix_, name.stem().string(), number, name.extension().string()));
  }
  append({{"file", file_key(path)}, {"digest", digest}});
  write_file(path, {text});
  note("wrote {}", path.string());
}

void MaskFolder::write_tables() {
  if (!fs::exists(journal_)) return;
  const File turn(journal_, O_RDWR);
  turn.lock(LOCK_EX);
  read_journal();
  Json rows = Json::array();
  std::set<Json> needed_tables;
  for (const fs::path& file : visible_entries(folder_)) {
    Json notes = split_volume_name(file) ? notes_of(file) : Json();
    if (!notes["volumes_ml"].is_object()) continue;
    if (!lowercase(file).ends_with(kSlicerEnding)) needed_tables.insert(notes["labels"]);
    for (const auto& [name, millilitres] : notes["volumes_ml"].items()) {
      rows.push_back({{"name", notes["name"]},
                      {"class", name},
                      {"volume_ml", millilitres},
                      {"mask", file_key(file)}});
    }
  }
  if (!rows.empty())
    write_table("volumes.csv", to_csv_text(rows), [](const fs::path&) { return true; });
  if (needed_tables.contains(Digest().add(label_table_).hex())) {
    write_table("labels.txt", label_table_, [&](const fs::path& table) {
      return !needed_tables.contains(content_digest(table));
    });
  }
  append(kEndOfCall);
}

}  // namespace ingot::segmentation
