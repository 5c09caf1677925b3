// Labelled faces, by photograph, and which of them are held out.
#pragma once

#include "models/photo_threads.h"
#include "models/star/annotated.h"

namespace ingot::star {

struct Face : FaceRecord {
  std::string id = {};  // its photograph's name, with its folders if need be, and its place there
  Part part = Part::unsaid;
  bool named = false;  // it is in the file or folder that was asked for
  bool held_out = false;
};

struct LabelledPhoto {
  fs::path file;
  std::string place;  // where it is first named
  std::vector<Face> faces;
};

struct Dataset {
  // `wanted` may name a file, a folder or a split. Given a model's scheme, only that part is
  // read. With none, the settings and the data choose the scheme.
  Dataset(const fs::path& data, const Settings& settings, const std::string& wanted,
          const Scheme* known);

  // Marks the faces to validate on, drops those of any other test split, and says which they are.
  std::string hold_out(double share, uint64_t seed);
  void keep(const std::function<bool(const Face&)>& wanted);
  int count(bool held_out) const;

  fs::path source;
  ReadOptions rules;
  FaceFormat format;
  Scheme scheme;
  std::vector<LabelledPhoto> photos;
  std::vector<std::string> problems;
};

// Says how their points are read, since nothing else would show a wrong guess.
void note_turned_photos(int64_t count, const ReadOptions& rules);

// The photograph's faces in its upright frame, each with its crop. Refuses with all of their
// problems.
std::vector<FaceRecord> faces_on(const Photograph& photo, const LabelledPhoto& labelled,
                                 const Dataset& dataset);

}  // namespace ingot::star
