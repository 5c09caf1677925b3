#include "models/star/cutouts.h"

#include <numbers>

#include "io/console.h"
#include "models/star/crop.h"

namespace ingot::star {
namespace {

constexpr std::string_view kCutoutVersion = "faces 2";

// Its geometry is the square, the scale, and then the points.
void pack(TensorFile& file, size_t index, const Cutout& cutout) {
  Points geometry{cutout.square.centre, {cutout.square.side, cutout.scale}};
  geometry.insert(geometry.end(), cutout.points.begin(), cutout.points.end());
  file.tensors[fmt::format("{}.geometry", index)] = HostTensor::of(geometry);
  file.tensors[fmt::format("{}.pixels", index)] =
      HostTensor::of(cutout.picture.pixels, {cutout.picture.height, cutout.picture.width, 3});
}

Cutout unpack(const TensorFile& file, size_t index) {
  const auto geometry = file.tensors.at(fmt::format("{}.geometry", index)).values<Point2>();
  const HostTensor& pixels = file.tensors.at(fmt::format("{}.pixels", index));
  const auto colours = pixels.values<Colour>();
  return {{int(pixels.shape()[1]), int(pixels.shape()[0]), {colours.begin(), colours.end()}},
          {geometry[0], geometry[1].x},
          {geometry.begin() + 2, geometry.end()},
          geometry[1].y};
}

// A corner of the crop, when the shift is two deviations out and the scale three deviations down.
float reach_of(const kernels::FaceAugmentation& odds) {
  return (std::numbers::sqrt2_v<float> / 2 + 2 * odds.shift_stddev) / (1 - 3 * odds.scale_stddev);
}

Framing usual_framing(const std::vector<std::vector<Cutout>>& by_photo) {
  std::array<double, 4> sums{};
  for (const std::vector<Cutout>& cutouts : by_photo) {
    for (const auto& [picture, square, points, scale] : cutouts) {
      const Square tight = square_around(points);
      sums = {sums[0] + 1, sums[1] + square.side / tight.side,
              sums[2] + (square.centre.x - tight.centre.x) / tight.side,
              sums[3] + (square.centre.y - tight.centre.y) / tight.side};
    }
  }
  const auto mean = [&](int i) { return float(std::round(sums[i] / sums[0] * 1024) / 1024) + 0.F; };
  return {mean(1), {mean(2), mean(3)}};
}

}  // namespace

Cutter::Cutter(const Dataset& dataset, const TrainingOptions& options, const fs::path& cache)
    : dataset_(dataset),
      size_(options.architecture.size),
      reach_(reach_of(options.augmentation)),
      largest_face_(options.largest_face),
      cache_(cache, CacheFolder::Kind::star) {}

Cutout Cutter::surroundings(const Picture& photo, const FaceRecord& face) const {
  const Square& square = *face.crop;
  // Pixels are left out and not averaged, since the crop that they stand in for is not smoothed.
  const int step = largest_face_ ? int(std::ceil(square.side / float(*largest_face_))) : 1;
  const auto bound = [&](float centre, float sign, int size) {
    return int(std::clamp<float>(centre + sign * (reach_ * square.side + 2), 0, size - 1));
  };
  const int left = bound(square.centre.x, -1, photo.width);
  const int top = bound(square.centre.y, -1, photo.height);
  Picture part{(bound(square.centre.x, 1, photo.width) - left) / step + 1,
               (bound(square.centre.y, 1, photo.height) - top) / step + 1};
  part.pixels.reserve(size_t(part.width) * part.height);
  for (int64_t y = 0; y < part.height; ++y) {
    for (int64_t x = 0; x < part.width; ++x)
      part.pixels.push_back(photo.pixels[(top + y * step) * photo.width + left + x * step]);
  }
  const float scale = 1 / float(step);
  const auto to_part =
      kernels::Affine2{scale, 0, 0, 0, scale, 0}.taking({float(left), float(top)}, {0, 0});
  return {std::move(part),
          {to_part(square.centre), square.side * scale},
          moved(face.points, to_part),
          scale};
}

std::vector<Cutout> Cutter::cut(const LabelledPhoto& labelled, Digest& digest) {
  const std::string bytes =
      with_context(labelled.place, [&] { return read_photograph_file(labelled.file); });
  digest.add(bytes);
  for (const Face& face : labelled.faces) {
    const Square crop = face.crop.value_or(Square{});
    digest.add(std::as_bytes(std::span(face.points)))
        .add(std::as_bytes(std::span(&crop, 1)))
        .add(fmt::format("{} {}", face.held_out,
                         fmt::join(face.image_size.value_or(std::array{0, 0}), " ")));
  }
  const Digest key =
      Digest(digest)
          .add(kCutoutVersion)
          .add(fmt::format("{} {} {} {} {}", size_, reach_, largest_face_.value_or(0),
                           dataset_.rules.stored_frame, fmt::join(dataset_.scheme.opposite, " ")));

  const TensorFile file = cache_.get({key}, [&] {
    const Photograph photo =
        with_context(labelled.place, [&] { return decode_photograph(bytes, labelled.file); });
    TensorFile made;
    if (photo.orientation != 1) made.metadata["turned"] = "by EXIF";
    size_t index = 0;
    for (const FaceRecord& face : faces_on(photo, labelled, dataset_)) {
      const kernels::Affine2 map = to_crop(*face.crop, size_);
      pack(made, index,
           labelled.faces[index].held_out ? Cutout{crop_of(photo.picture, *face.crop, size_),
                                                   {map(face.crop->centre), float(size_)},
                                                   moved(face.points, map)}
                                          : surroundings(photo.picture, face));
      ++index;
    }
    return made;
  });
  turned_ += file.metadata.contains("turned");
  std::vector<Cutout> cutouts(labelled.faces.size());
  for (size_t i = 0; i < cutouts.size(); ++i) cutouts[i] = unpack(file, i);
  return cutouts;
}

Survey::Survey(Dataset labelled, const TrainingOptions& options, const fs::path& cache)
    : dataset(std::move(labelled)), description{options.architecture, dataset.scheme} {
  description.held_out_from = dataset.hold_out(options.hold_out, options.seed);
  const std::vector<LabelledPhoto>& photos = dataset.photos;
  digests.resize(photos.size());
  std::vector<std::vector<Cutout>> cutouts(photos.size());
  Cutter cutter(dataset, options, cache);
  Progress progress("photograph", std::ssize(photos));
  const std::vector<std::string> problems = for_photos(std::ssize(photos), [&](int64_t i) {
    progress.advance();
    cutouts[i] = cutter.cut(photos[i], digests[i]);
    for (size_t face = 0; face < cutouts[i].size(); ++face) {
      if (!photos[i].faces[face].held_out) cutouts[i][face].picture.pixels = std::vector<Colour>();
    }
  });
  std::ranges::copy(problems, std::back_inserter(dataset.problems));
  if (dataset.problems.empty() && dataset.count(false) == 0)
    dataset.problems.emplace_back("no face is left to train on");
  if (!dataset.problems.empty()) return;

  note_turned_photos(cutter.turned_photos(), dataset.rules);
  description.framing = usual_framing(cutouts);
  Digest all;
  for (size_t i = 0; i < photos.size(); ++i) {
    all.add(digests[i].hex());
    for (size_t face = 0; face < cutouts[i].size(); ++face) {
      Cutout& cutout = cutouts[i][face];
      if (photos[i].faces[face].held_out) {
        description.held_out.push_back(photos[i].faces[face].id);
        held_out.push_back(std::move(cutout));
      } else {
        const int64_t pixels = int64_t{cutout.picture.width} * cutout.picture.height;
        training_pixels += pixels;
        largest_pixels = std::max(largest_pixels, pixels);
      }
    }
  }
  digest = all.hex();
}

}  // namespace ingot::star
