// What `ingot predict` keeps beside its masks: a table of their classes, a table of their volumes,
// and a hidden journal by which a later call knows which masks are finished.
#pragma once

#include <map>

#include "io/documents.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {

// Returns a digest of a file, or of all of a volume's files.
std::string volume_digest(const fs::path& path);

class MaskFolder {
 public:
  // The names of the tables and of the journal start with `prefix`.
  MaskFolder(fs::path folder, std::string prefix, std::span<const Segment> segments);

  // Returns the notes of a file that Ingot wrote and nothing has changed since, or else null.
  Json notes_of(const fs::path& file) const;
  // Whether `begin` was called for this mask with the same digest of the model and the inputs.
  bool was_begun(const fs::path& mask, const std::string& origin) const;
  // Whether the last call never reached write_tables.
  bool was_stopped() const { return was_stopped_; }

  void begin(const fs::path& mask, const std::string& origin) const;
  // Call it before `staged` is renamed into place, so that no finished mask lacks its notes.
  // `volumes` gives each class's in millilitres.
  void add_mask(const fs::path& staged, const std::string& name, const std::string& origin,
                const Json& volumes) const;
  // The tables cover the masks of earlier calls too. They never replace a file of the user's.
  void write_tables();

 private:
  void read_journal();
  void append(const Json& notes) const;
  // Writes the first of NAME.EXT, NAME-2.EXT and so on that is free or may be replaced.
  void write_table(const fs::path& name, const std::string& text,
                   const std::function<bool(const fs::path&)>& is_outdated) const;

  fs::path folder_;
  std::string prefix_;
  fs::path journal_;
  std::string label_table_;
  bool was_stopped_ = false;
  // By a file's name and its digest, or by a mask's name and its origin.
  std::map<std::pair<std::string, std::string>, Json> notes_;
};

}  // namespace ingot::segmentation
