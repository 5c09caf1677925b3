#include "models/star/dataset.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"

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

  void add(const AnnotationFile& file, Part part, bool named, bool test) {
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
      Face face{
          record, fmt::format("{}@{:.0f},{:.0f}", as_utf8(photo.filename()), centre.x, centre.y),
          part,   named,
          false,  test};
      if (dataset_.scheme.count == 68) tag_300w(face, photo);
      add_once(faces, std::move(face), photo, file.path);
    }
  }

  void warn_of_omissions(bool read_all) {
    if (incomplete_ > 0)
      warn(fmt::format("{} faces with unlabelled points are left out", incomplete_));
    if (!validation_and_test_.empty())
      warn(fmt::format("faces in both the validation and the test split count as test faces: {}",
                       short_list(validation_and_test_)));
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
      if (const Part first_part = std::min(known.part, face.part);
          first_part != Part::unspecified && known.part != face.part)
        (first_part == Part::training ? dataset_.listed_twice : validation_and_test_)
            .push_back(face.id);
      known.test = known.test || face.test;
      known.part = std::max(known.part, face.part);
      known.named = known.named || face.named;
      if (known.tags.empty()) known.tags = face.tags;
    }
  }

  Dataset& dataset_;
  PhotoSources photos_;
  std::map<fs::path, size_t> index_;
  std::map<std::pair<fs::path, std::string>, fs::path> first_file_;
  std::vector<std::string> validation_and_test_;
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
                 const Scheme* known, const std::string& test)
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
    const bool tests = test.empty() ? part == Part::test : is_named(file, part, test);
    if (const bool named = is_named(file, part, wanted); named || read_all)
      collector.add(file, tests ? Part::test : part, named, tests);
  }
  collector.warn_of_omissions(read_all);
  disambiguate_ids(photos);
  for (const auto& [name, mark] : {std::pair{wanted, &Face::named}, {test, &Face::test}}) {
    if (!name.empty() && problems.empty() && !any_face(photos, mark))
      refuse("{}: has no file, folder or split named \"{}\" with faces in it. Check the name",
             data.string(), name);
  }
}

std::optional<std::string> Dataset::take_splits(bool validates_on_test) {
  const auto for_each_face = [&](const auto& visit) {
    for (LabelledPhoto& photo : photos) std::ranges::for_each(photo.faces, visit);
  };
  const auto mark = [&](const auto& validates) {
    for_each_face([&](Face& face) { face.validation = validates(face); });
    return any_face(photos, &Face::validation);
  };
  const auto trains = [](const Face& face) { return !face.named && face.part <= Part::training; };
  if (!any_face(photos, trains)) {
    if (any_face(photos, &Face::named))
      refuse("{}: data.validation leaves no face to train on. Name a part of the data",
             source.string());
    if (problems.empty())
      warn(fmt::format("{} has only test and validation faces, so training uses those",
                       source.string()));
    for_each_face([](Face& face) { face.test = false; });
    return std::nullopt;
  }
  std::optional<std::string> chosen;
  if (mark([](const Face& face) { return face.named; })) {
    chosen = "the faces that data.validation names";
  } else if (mark([](const Face& face) { return face.part == Part::validation; })) {
    chosen = "the validation split";
  } else if (validates_on_test && mark([](const Face& face) { return face.part == Part::test; })) {
    chosen = "the test split";
  }
  for_each_face(
      [&](Face& face) { face.test = face.test && !face.validation && !validates_on_test; });
  keep([&](const Face& face) { return !face.trains() || trains(face); });
  return chosen;
}

std::string Dataset::hold_out(double share, uint64_t seed, std::span<const uint64_t> digests) {
  std::vector<LabelledPhoto*> candidates;
  std::vector<uint64_t> hashes;
  std::vector<CaseId> ids;
  for (size_t i = 0; i < photos.size(); ++i) {
    if (std::ranges::all_of(photos[i].faces, &Face::test)) continue;
    candidates.push_back(&photos[i]);
    hashes.push_back(
        Digest().add(std::to_string(seed)).add(photos[i].file.filename().string()).value());
    ids.push_back({"", digests.empty() ? 0 : digests[i]});
  }
  const int64_t all = std::ssize(hashes);
  const int64_t wanted = share == 0 || all < 2
                             ? 0
                             : std::clamp<int64_t>(std::llround(share * double(all)), 1, all - 1);
  for (size_t i = 0; const bool chosen : hold_out_by_hash(hashes, groups_of(ids), wanted)) {
    for (Face& face : candidates[i++]->faces) face.validation = chosen && !face.test;
  }
  return fmt::format("{:.3g}% of the photographs, chosen by the seed", 100 * share);
}

void Dataset::keep(const std::function<bool(const Face&)>& wanted) {
  std::erase_if(photos, [&](LabelledPhoto& photo) {
    return std::erase_if(photo.faces, std::not_fn(wanted)) > 0 && photo.faces.empty();
  });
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
