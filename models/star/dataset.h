// Labelled faces by photograph, which of them validate, and the crops that training keeps.
#pragma once

#include <atomic>

#include "io/parallel.h"
#include "io/tensors/tensor_cache.h"
#include "models/star/annotations.h"
#include "models/star/config.h"
#include "models/star/network.h"

namespace ingot::star {

// Labelled faces, by photograph, and which of them are held out.
struct Face : FaceRecord {
  std::string id = {};  // its photograph's name, with its folders if need be, and its place there
  Part part = Part::unsaid;
  bool named = false;  // it is in the file or folder that was asked for
  bool validation = false;
};

struct LabelledPhoto {
  fs::path file;
  std::string place;  // where it is first named
  std::vector<Face> faces;
};

struct Dataset {
  // `wanted` may name a file, a folder or a split. Given a model's scheme, only that part is
  // read. With none, the settings and the data choose the scheme.
  Dataset(const fs::path& data, const Config& config, const std::string& wanted,
          const Scheme* known);

  // Marks the faces to validate on, drops those of any other test split, and says which they are.
  std::string hold_out(double share, uint64_t seed);
  void keep(const std::function<bool(const Face&)>& wanted);
  int count(bool validation) const;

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

// A training face has all of its photograph that augmentation is likely to reach. A held-out one
// has just its crop.
struct FaceCrop {
  Picture picture;
  Square square;  // these two are in `picture`
  Points points;
  float scale = 1;  // of a training face, from its photograph
};

// Reads each photograph once, which checks it and fills the cache with its faces' crops.
class FaceCrops {
 public:
  // Throws DataProblems with all that it finds.
  FaceCrops(Dataset labelled, const TrainingConfig& config, const RunContext& context);

  // Writes the pixels of a training face. Any thread may call it.
  void read_into(int face, std::span<std::byte> to) const;

  Dataset dataset;
  Description description;
  std::string digest;
  std::vector<FaceCrop> training;  // without their pixels, which stay in the cache
  std::vector<FaceCrop> validation;

 private:
  FaceCrop surroundings(const Picture& photo, const FaceRecord& face) const;
  Digest digest_of(const LabelledPhoto& labelled, const std::string& bytes) const;
  CacheKey key_of(size_t photo) const;
  TensorFile crop_faces(const LabelledPhoto& labelled, const std::string& bytes) const;

  int size_;
  float reach_;  // from a square's centre, in its sides
  std::optional<int> largest_face_;
  mutable TensorCache cache_;
  std::vector<Digest> digests_;  // of each photograph and its labels
  std::vector<std::pair<size_t, size_t>>
      origins_;  // each training face's photograph, and its index there
};

}  // namespace ingot::star
