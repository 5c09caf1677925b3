// Labelled faces by photograph, which of them validate, and the crops that training keeps.
#pragma once

#include "io/parallel.h"
#include "io/tensors/tensor_cache.h"
#include "models/data/split.h"
#include "models/star/annotations.h"

namespace ingot::star {

struct Face : FaceRecord {
  std::string id = {};  // the photograph's name, with folders if needed, and the face's centre
  Part part = Part::unspecified;
  bool named = false;  // it is in the file, folder or split that `wanted` names
  bool validation = false;
  bool test = false;  // it is in the test split, and is not validated on

  bool trains() const { return !validation && !test; }
};

// Identifies a face by its photograph and by where in that it lies, since published splits put two
// faces of one photograph on different sides. `place` is in fractions of the longer side.
CaseId face_id(const std::string& name, uint64_t photograph, const Square& place);
std::vector<Square> places_of(std::span<const FaceRecord> upright, const Picture& photo);

struct LabelledPhoto {
  fs::path file;
  std::string place;  // the annotation that first names it, for messages
  std::vector<Face> faces;
};

struct Dataset {
  // `wanted` and `test` may each name a file, a folder or a split. `known` is a trained model's
  // scheme, and with it only the wanted part is read. If it is null, the settings and the data
  // choose the scheme.
  Dataset(const fs::path& data, const Config& config, const std::string& wanted,
          const Scheme* known, const std::string& test = {});

  // Marks the validation and test faces that the data itself sets apart, and drops those of any
  // other such split. Returns a phrase for the validation faces, or nothing if there are none.
  // A run that began before format 3 `validates_on_test` if there is no validation split.
  std::optional<std::string> take_splits(bool validates_on_test);
  // Marks that share of the training photographs for validation, and returns a phrase for them.
  // Photographs with the same entry in `digests` stay together. It may be empty.
  std::string hold_out(double share, uint64_t seed, std::span<const uint64_t> digests);
  void keep(const std::function<bool(const Face&)>& wanted);

  fs::path source;
  ReadOptions options;
  FaceFormat format;
  Scheme scheme;
  std::vector<LabelledPhoto> photos;
  std::vector<std::string> problems;
  std::vector<std::string> listed_twice;  // training faces that another split lists too
};

// Logs how the points of photographs with an EXIF orientation are read, since nothing else would
// reveal a wrong data.frame.
void note_reoriented_photos(int64_t count, const ReadOptions& options);

// Returns the photograph's faces in upright coordinates, each with its crop square. A refusal lists
// the problems of all the faces.
std::vector<FaceRecord> faces_on(const Photograph& photo, const LabelledPhoto& labelled,
                                 const Dataset& dataset);

// A training face keeps as much of its photograph as augmentation is likely to sample. A validation
// face keeps only the crop that the network sees.
struct FaceCrop {
  Picture picture;
  Square square;  // this and `points` are in the pixels of `picture`
  Points points;
  float scale = 1;  // from the photograph's pixels to a training crop's

  int64_t bytes() const { return int64_t{3} * picture.width * picture.height; }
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
  RunCases ids;
  std::string validation_source;  // how the validation faces were chosen
  std::string digest;
  std::vector<FaceCrop> training;  // without their pixels, which stay in the cache
  std::vector<FaceCrop> validation;

 private:
  struct ReadPhoto {
    uint64_t digest = 0;  // of its pixels
    bool reoriented = false;
    std::vector<FaceCrop> crops = {};  // for each face; a test face's is empty
    std::vector<Square> places = {};
  };

  FaceCrop surroundings(const Picture& photo, const FaceRecord& face) const;
  // Reads a photograph's crops through the cache, with the pixels of only the validation faces.
  ReadPhoto read_photo(size_t photo);
  std::vector<ReadPhoto> read_and_split(const TrainingConfig& config, const RunContext& context);
  Digest digest_of(const LabelledPhoto& labelled, const std::string& bytes) const;
  CacheKey key_of(size_t photo) const;
  TensorFile crop_faces(const LabelledPhoto& labelled, const std::string& bytes) const;

  int size_;
  float reach_;  // how far a training crop extends from its square's centre, in square sides
  std::optional<int> largest_face_;
  mutable TensorCache cache_;
  std::vector<Digest> digests_;  // of each photograph and its labels
  // For each training face, the index of its photograph and its index within that photograph.
  std::vector<std::pair<size_t, size_t>> origins_;
};

}  // namespace ingot::star
