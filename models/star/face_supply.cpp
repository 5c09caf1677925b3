#include "models/star/face_supply.h"

#include "io/console.h"
#include "io/text.h"

namespace ingot::star {
namespace {

constexpr size_t kUploadedAtOnce = 64;
constexpr int kFaceStepsAhead = 4;

FaceStore empty_store(const Survey& survey, const TrainingOptions& options, int samples,
                      const Runtime& runtime) {
  const auto budget = int64_t(options.data_budget.bytes(runtime));
  if (3 * survey.training_pixels <= budget)
    return {survey.training_pixels, 0, survey.description.scheme, *runtime.device};
  note(
      "the faces take {}, and run.data_gb allows {}, so the rest are read from the cache for each "
      "step",
      format_bytes(3 * double(survey.training_pixels)), format_bytes(double(budget)));
  return {budget / 3, samples * survey.largest_pixels, survey.description.scheme, *runtime.device};
}

}  // namespace

FaceSupply::FaceSupply(const Survey& survey, const TrainingOptions& options, const fs::path& cache,
                       const Shard& shard, const Runtime& runtime)
    : survey_(survey),
      shard_(shard),
      cutter_(survey.dataset, options, cache),
      store_(empty_store(survey, options, shard.count, runtime)),
      ahead_(kFaceStepsAhead, [this](int64_t step) { return reader_of_absent_faces(step); }) {
  load_all(runtime.group);
  order_.emplace(faces_, options.seed);
}

void FaceSupply::bring(int64_t step) {
  if (!absent_.empty()) store_.bring(ahead_.take(step));
}

void FaceSupply::load_all(const ProcessGroup& group) {
  const std::vector<LabelledPhoto>& photos = survey_.dataset.photos;
  Progress progress("loading photograph", std::ssize(photos));
  for (size_t first = 0; first < photos.size(); first += kUploadedAtOnce) {
    const auto cutouts = group.once_per_process([&] {
      std::vector<std::vector<Cutout>> chunk(std::min(kUploadedAtOnce, photos.size() - first));
      refuse_problems(survey_.dataset.source, for_photos(std::ssize(chunk), [&](int64_t i) {
                        if (!std::ranges::all_of(photos[first + i].faces, &Face::held_out))
                          chunk[i] = cutouts_of(first + i);
                      }));
      return chunk;
    });
    for (size_t i = 0; i < cutouts->size(); ++i) {
      for (size_t face = 0; face < (*cutouts)[i].size(); ++face) {
        if (photos[first + i].faces[face].held_out) continue;
        if (!store_.add((*cutouts)[i][face])) absent_[faces_] = {first + i, face};
        ++faces_;
      }
    }
    progress.advance(std::ssize(*cutouts));
  }
}

std::vector<Cutout> FaceSupply::cutouts_of(size_t photo) {
  const LabelledPhoto& labelled = survey_.dataset.photos[photo];
  Digest digest;
  std::vector<Cutout> cutouts = cutter_.cut(labelled, digest);
  if (digest.value() != survey_.digests[photo].value())
    refuse("{}: changed while it was being read. Start again", labelled.file.string());
  return cutouts;
}

std::function<std::map<int, Picture>()> FaceSupply::reader_of_absent_faces(int64_t step) {
  const int steps = faces_ / shard_.total;
  const auto own =
      order_->of(step / steps).subspan(step % steps * shard_.total + shard_.first, shard_.count);
  return [this, faces = std::vector(own.begin(), own.end())] {
    std::map<int, Picture> pictures;
    for (const int face : faces) {
      if (const auto found = absent_.find(face); found != absent_.end())
        pictures[face] = std::move(cutouts_of(found->second.photo)[found->second.face].picture);
    }
    return pictures;
  };
}

}  // namespace ingot::star
