#include "models/star/dataset.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/data/split.h"

namespace ingot::star {
namespace {

int usual_count(const Annotations& annotations) {
  std::map<size_t, int> faces_by_count;
  bool has_problems = false;
  for (const AnnotationFile& file : annotations.files) {
    has_problems = has_problems || !file.contents.problems.empty();
    for (const FaceRecord& face : file.contents.faces) {
      if (!face.points.empty()) ++faces_by_count[face.points.size()];
    }
  }
  if (!faces_by_count.empty())
    return int(std::ranges::max_element(faces_by_count, {}, [](auto& entry) {
                 return entry.second;
               })->first);
  if (!has_problems)
    refuse("{}: has boxes, and no face with all its landmarks. Give a file that has them",
           annotations.files[0].path.string());
  return Scheme::kMaxPoints;  // no face could be read, and no setting should be blamed for that
}

void check_face(const FaceRecord& face, const Scheme& scheme) {
  if (face.points.empty())
    refuse(
        "has unlabelled points. Label them, or leave such faces out with --set "
        "data.skip_incomplete=true");
  if (std::ssize(face.points) != scheme.count) {
    refuse("has a wrong point count: {}, and not {}. Correct it, or remove the face",
           face.points.size(), scheme.count);
  }
  const Square tight = square_around(face.points);
  if (tight.side == 0)
    refuse("has a box of no size: its points are all in one place. Correct it, or remove the face");
  if (tight.side < 2) refuse("spans under 2 pixels. Give pixels, and not fractions of the image");
  if (scheme.distance(face.points) < 1e-4 * tight.side)
    refuse("cannot be scored, since {} is zero. Correct it, or remove the face",
           scheme.distance_text());
  if (face.crop && std::max(std::abs(face.crop->centre.x - tight.centre.x),
                            std::abs(face.crop->centre.y - tight.centre.y)) > face.crop->side / 2)
    refuse("has its landmarks outside its square. Check the order of scale, center_w and center_h");
}

bool is_named(const AnnotationFile& file, Part part, const std::string& wanted) {
  if (wanted.empty()) return false;
  if (std::error_code absent; fs::equivalent(file.path, wanted, absent)) return true;
  const std::string path = lowercase("/" / file.relative / "");
  const bool is_split = fs::path(wanted).stem() == wanted && std::ranges::all_of(wanted, isalpha) &&
                        part_of(wanted) != Part::unspecified;
  return path.find(lowercase(("/" / fs::path(wanted) / "").lexically_normal())) !=
             std::string::npos ||
         (is_split && lowercase(wanted) != "ibug" && part == part_of(wanted));
}

// Tags the face with its 300-W test subset, if it is in one.
void tag_300w(Face& face, const fs::path& photo) {
  if (face.part != Part::test) return;
  const std::string path = lowercase(photo);
  if (path.find("/helen/testset/") != std::string::npos ||
      path.find("/lfpw/testset/") != std::string::npos) {
    face.tags.emplace_back("common");
  } else if (lowercase(photo.parent_path().filename()) == "ibug") {
    face.tags.emplace_back("challenging");
  }
}

class Collector {
 public:
  Collector(const Annotations& annotations, Dataset& dataset)
      : dataset_(dataset), photos_(annotations, dataset.options.images) {}

  void add(const AnnotationFile& file, Part part, bool named) {
    std::ranges::copy(file.contents.problems, std::back_inserter(dataset_.problems));
    for (const FaceRecord& record : file.contents.faces) {
      // dlib leaves out a part that is not labelled.
      const bool incomplete =
          record.points.empty() || (dataset_.format == FaceFormat::dlib &&
                                    std::ssize(record.points) < dataset_.scheme.count);
      if (incomplete && dataset_.options.skip_incomplete) {
        ++incomplete_;
        continue;
      }
      const size_t problems = dataset_.problems.size();
      fs::path photo;
      collect_errors(dataset_.problems, [&] {
        with_context(record.place, [&] { check_face(record, dataset_.scheme); });
      });
      collect_errors(dataset_.problems, [&] {
        photo = with_context(record.place, [&] { return photos_.of(record, file.path); });
      });
      if (photo.empty()) continue;
      // Even a bad face's photograph is listed, so that it is decoded and checked too.
      std::vector<Face>& faces = faces_of(photo, record.place);
      if (dataset_.problems.size() > problems) continue;
      const Point2 centre = square_around(record.points).centre;
      Face face{record,
                fmt::format("{}@{:.0f},{:.0f}", as_utf8(photo.filename()), centre.x, centre.y),
                part, named};
      if (dataset_.scheme.count == 68) tag_300w(face, photo);
      add_once(faces, std::move(face), photo, file.path);
    }
  }

  void warn_of_omissions(bool read_all) {
    if (incomplete_ > 0)
      warn(fmt::format("{} faces with unlabelled points are left out", incomplete_));
    if (!leaks_.empty())
      warn(fmt::format(
          "faces in several splits count only in the last of training, validation and test: {}",
          short_list(leaks_)));
    photos_.warn_of_ambiguities();
    if (read_all && dataset_.format == FaceFormat::pts && fs::is_directory(dataset_.source) &&
        photos_.own_count() > index_.size())
      warn(fmt::format("{} photographs have no usable .pts file, and are left out",
                       photos_.own_count() - index_.size()));
  }

 private:
  std::vector<Face>& faces_of(const fs::path& photo, const std::string& place) {
    const auto [entry, added] = index_.emplace(photo, dataset_.photos.size());
    if (added) dataset_.photos.push_back({photo, place, {}});
    return dataset_.photos[entry->second].faces;
  }

  // A subset's annotation file repeats faces from the full set's, so a face that several files list
  // counts once. Repeats within one file are kept.
  void add_once(std::vector<Face>& faces, Face face, const fs::path& photo,
                const fs::path& annotation) {
    const auto first = first_file_.emplace(std::pair{photo, face.id}, annotation).first;
    if (first->second == annotation) return faces.push_back(std::move(face));
    for (Face& known : faces) {
      if (known.id != face.id) continue;
      if (std::min(known.part, face.part) != Part::unspecified && known.part != face.part)
        leaks_.push_back(face.id);
      known.part = std::max(known.part, face.part);
      known.named = known.named || face.named;
      if (known.tags.empty()) known.tags = face.tags;
    }
  }

  Dataset& dataset_;
  PhotoSources photos_;
  std::map<fs::path, size_t> index_;
  std::map<std::pair<fs::path, std::string>, fs::path> first_file_;
  std::vector<std::string> leaks_;
  int incomplete_ = 0;
};

// Adds folders to the ids of faces that would otherwise share one, as centred crops do when each
// folder numbers them from the start.
void disambiguate_ids(std::vector<LabelledPhoto>& photos) {
  std::map<std::string, fs::path> shared_folder;
  for (const LabelledPhoto& photo : photos) {
    const fs::path own = fs::absolute(photo.file).parent_path();
    for (const Face& face : photo.faces) {
      fs::path& shared = shared_folder.emplace(face.id, own).first->second;
      while (std::ranges::mismatch(shared, own).in1 != shared.end()) shared = shared.parent_path();
    }
  }
  for (LabelledPhoto& photo : photos) {
    for (Face& face : photo.faces) {
      const fs::path within =
          fs::absolute(photo.file).parent_path().lexically_relative(shared_folder[face.id]);
      if (within != ".") face.id = as_utf8(within / face.id);
    }
  }
}

bool any_face(const std::vector<LabelledPhoto>& photos, const auto& test) {
  return std::ranges::any_of(photos,
                             [&](auto& photo) { return std::ranges::any_of(photo.faces, test); });
}

}  // namespace

Dataset::Dataset(const fs::path& data, const Config& config, const std::string& wanted,
                 const Scheme* known)
    : source(data), options(config.reading) {
  const Annotations annotations(data, options);
  format = annotations.format;
  const int count = usual_count(annotations);
  scheme = known ? *known : Scheme::from(config.schema, count);
  if (count != scheme.count && count != Scheme::kMaxPoints) {
    refuse("{}: its faces have {} points, which is a wrong point count: {} has {}", data.string(),
           count,
           known ? "the model"
                 : (scheme.name == "custom" ? "landmarks.count" : "the definition " + scheme.name),
           scheme.count);
  }
  Collector collector(annotations, *this);
  const bool read_all = !known || wanted.empty();
  for (const AnnotationFile& file : annotations.files) {
    const Part part =
        part_of(format == FaceFormat::pts ? file.relative.parent_path() : file.relative);
    if (const bool named = is_named(file, part, wanted); named || read_all)
      collector.add(file, part, named);
  }
  collector.warn_of_omissions(read_all);
  disambiguate_ids(photos);
  if (!wanted.empty() && problems.empty() &&
      !any_face(photos, [](const Face& face) { return face.named; }))
    refuse("{}: has no file, folder or split named \"{}\" with faces in it. Check the name",
           data.string(), wanted);
}

std::string Dataset::hold_out(double share, uint64_t seed) {
  const auto mark = [&](const auto& test) {
    for (LabelledPhoto& photo : photos) {
      for (Face& face : photo.faces) face.validation = test(face);
    }
    return count(true) > 0;
  };
  const auto trains = [](const Face& face) { return !face.named && face.part <= Part::training; };
  if (any_face(photos, trains)) {
    const char* chosen = nullptr;
    if (mark([](const Face& face) { return face.named; })) {
      chosen = "the faces that data.validation names";
    } else if (mark([](const Face& face) { return face.part == Part::validation; })) {
      chosen = "the validation split";
    } else if (mark([](const Face& face) { return face.part == Part::test; })) {
      chosen = "the test split";
    }
    if (chosen) {
      keep([&](const Face& face) { return face.validation || trains(face); });
      return chosen;
    }
  } else if (any_face(photos, [](const Face& face) { return face.named; })) {
    refuse("{}: data.validation leaves no face to train on. Name a part of the data",
           source.string());
  } else if (problems.empty()) {
    warn(fmt::format("{} has only test and validation faces, so training uses those",
                     source.string()));
  }

  // Split by photograph, so that no photograph has both training and validation faces.
  std::vector<LabelledPhoto*> with_faces;
  std::vector<uint64_t> hashes;
  for (LabelledPhoto& photo : photos) {
    if (photo.faces.empty()) continue;
    with_faces.push_back(&photo);
    hashes.push_back(
        Digest().add(std::to_string(seed)).add(photo.file.filename().string()).value());
  }
  const int64_t all = std::ssize(hashes);
  const int64_t wanted = share == 0 || all < 2
                             ? 0
                             : std::clamp<int64_t>(std::llround(share * double(all)), 1, all - 1);
  for (size_t i = 0; const bool chosen : hold_out_by_hash(hashes, wanted)) {
    for (Face& face : with_faces[i++]->faces) face.validation = face.validation || chosen;
  }
  return count(true) == 0
             ? ""
             : fmt::format("{:.3g}% of the photographs, chosen by the seed", 100 * share);
}

void Dataset::keep(const std::function<bool(const Face&)>& wanted) {
  std::erase_if(photos, [&](LabelledPhoto& photo) {
    return std::erase_if(photo.faces, std::not_fn(wanted)) > 0 && photo.faces.empty();
  });
}

int Dataset::count(bool validation) const {
  int64_t total = 0;
  for (const LabelledPhoto& photo : photos)
    total += std::ranges::count(photo.faces, validation, &Face::validation);
  return int(total);
}

void note_reoriented_photos(int64_t count, const ReadOptions& options) {
  if (count == 0) return;
  note(
      "photographs that their EXIF tags turn: {}. Their points are taken to lie on the {} pixels, "
      "as data.frame says",
      count, options.stored_frame ? "stored" : "upright");
}

std::vector<FaceRecord> faces_on(const Photograph& photo, const LabelledPhoto& labelled,
                                 const Dataset& dataset) {
  std::vector<FaceRecord> faces;
  std::vector<std::string> problems;
  for (const Face& face : labelled.faces) {
    collect_errors(problems, [&] {
      FaceRecord& upright =
          faces.emplace_back(on_photograph(face, photo, dataset.options, dataset.scheme));
      if (!upright.crop) upright.crop = square_around(upright.points);
    });
  }
  if (!problems.empty()) refuse("{}", fmt::join(problems, "\n"));
  return faces;
}

}  // namespace ingot::star
