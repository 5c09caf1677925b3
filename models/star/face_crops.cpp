#include <numbers>

#include "io/console.h"
#include "models/star/dataset.h"
#include "models/star/predictor.h"

namespace ingot::star {
namespace {

constexpr std::string_view kCropVersion = "faces 4";

// Stores a crop in a cache file. The geometry tensor holds the square, the scale and the points.
void pack(TensorFile& file, size_t index, const FaceCrop& crop) {
  Points geometry{crop.square.centre, {crop.square.side, crop.scale}};
  geometry.insert(geometry.end(), crop.points.begin(), crop.points.end());
  file.tensors[fmt::format("{}.geometry", index)] = HostTensor::of(geometry);
  file.tensors[fmt::format("{}.pixels", index)] =
      HostTensor::of(crop.picture.pixels, {crop.picture.height, crop.picture.width, 3});
}

FaceCrop unpack(const TensorFile& file, size_t index) {
  const auto geometry = file.tensors.at(fmt::format("{}.geometry", index)).values<Point2>();
  const HostTensor& pixels = file.tensors.at(fmt::format("{}.pixels", index));
  const auto colours = pixels.values<Colour>();
  return {{int(pixels.shape()[1]), int(pixels.shape()[0]), {colours.begin(), colours.end()}},
          {geometry[0], geometry[1].x},
          {geometry.begin() + 2, geometry.end()},
          geometry[1].y};
}

// Returns the distance from the square's centre to a corner of an augmented crop, in square sides,
// when the shift is two standard deviations out and the scale is three standard deviations down.
float reach_of(const kernels::FaceAugmentation& augmentation) {
  return (std::numbers::sqrt2_v<float> / 2 + 2 * augmentation.shift_stddev) /
         (1 - 3 * augmentation.scale_stddev);
}

Framing usual_framing(std::span<const FaceCrop> training, std::span<const FaceCrop> validation) {
  std::array<double, 4> sums{};
  for (const std::span<const FaceCrop> crops : {training, validation}) {
    for (const auto& [picture, square, points, scale] : crops) {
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

FaceCrop FaceCrops::surroundings(const Picture& photo, const FaceRecord& face) const {
  const Square& square = *face.crop;
  // Large faces are subsampled and not averaged, because the network's crops are not antialiased.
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
          transformed(face.points, to_part),
          scale};
}

Digest FaceCrops::digest_of(const LabelledPhoto& labelled, const std::string& bytes) const {
  Digest own;
  own.add(bytes);
  for (const Face& face : labelled.faces) {
    const Square crop = face.crop.value_or(Square{});
    own.add(std::as_bytes(std::span(face.points)))
        .add(std::as_bytes(std::span(&crop, 1)))
        .add(fmt::format("{} {}", face.validation,
                         fmt::join(face.image_size.value_or(std::array{0, 0}), " ")));
    if (face.test) own.add("test");
  }
  return own;
}

CacheKey FaceCrops::key_of(size_t photo) const {
  return {
      Digest(digests_[photo])
          .add(kCropVersion)
          .add(fmt::format("{} {} {} {} {}", size_, reach_, largest_face_.value_or(0),
                           dataset.options.stored_frame, fmt::join(dataset.scheme.opposite, " ")))};
}

TensorFile FaceCrops::crop_faces(const LabelledPhoto& labelled, const std::string& bytes) const {
  const Photograph photo =
      with_context(labelled.place, [&] { return decode_photograph(bytes, labelled.file); });
  TensorFile file;
  if (photo.orientation != 1) file.metadata["turned"] = "by EXIF";
  file.metadata["digest"] = std::to_string(image_digest(photo.picture));
  const std::vector<FaceRecord> faces = faces_on(photo, labelled, dataset);
  for (size_t index = 0; index < faces.size(); ++index) {
    const FaceRecord& face = faces[index];
    const kernels::Affine2 map = to_crop(*face.crop, size_);
    if (labelled.faces[index].trains()) pack(file, index, surroundings(photo.picture, face));
    if (labelled.faces[index].validation) {
      pack(file, index,
           {crop_of(photo.picture, *face.crop, size_),
            {map(face.crop->centre), float(size_)},
            transformed(face.points, map)});
    }
  }
  file.tensors["places"] = HostTensor::of(places_of(faces, photo.picture));
  return file;
}

FaceCrops::ReadPhoto FaceCrops::read_photo(size_t photo) {
  const LabelledPhoto& labelled = dataset.photos[photo];
  const std::string bytes =
      with_context(labelled.place, [&] { return read_photograph_file(labelled.file); });
  digests_[photo] = digest_of(labelled, bytes);
  const TensorFile file = cache_.get(key_of(photo), [&] { return crop_faces(labelled, bytes); });
  const auto places = file.tensors.at("places").values<Square>();
  ReadPhoto read{std::stoull(file.metadata.at("digest")),
                 file.metadata.contains("turned"),
                 {},
                 {places.begin(), places.end()}};
  for (const Face& face : labelled.faces) {
    FaceCrop& crop =
        read.crops.emplace_back(face.test ? FaceCrop() : unpack(file, read.crops.size()));
    if (!face.validation) crop.picture.pixels = std::vector<Colour>();
  }
  return read;
}

std::vector<FaceCrops::ReadPhoto> FaceCrops::read_and_split(const TrainingConfig& config,
                                                            const RunContext& context) {
  const auto given = dataset.take_splits(/*validates_on_test=*/!context.checks_split());
  validation_source = given ? *given : dataset.hold_out(config.hold_out, config.trainer.seed, {});
  const std::vector<LabelledPhoto>& photos = dataset.photos;
  digests_.resize(photos.size());
  std::vector<ReadPhoto> read(photos.size());
  const auto read_where = [&](const auto& wanted) {
    Progress progress("photograph", std::ssize(photos));
    const auto read_one = [&](int64_t i) {
      progress.advance();
      if (wanted(i)) read[i] = read_photo(i);
    };
    std::ranges::move(parallel_check(std::ssize(photos), read_one),
                      std::back_inserter(dataset.problems));
  };
  read_where([](int64_t /*photo*/) { return true; });
  if (given || !context.checks_split() || !dataset.problems.empty()) return read;

  // Copies show only now. Any photograph that they move to the other side needs other crops.
  const auto validates = [&](int64_t i) {
    return std::ranges::any_of(photos[i].faces, &Face::validation);
  };
  std::vector<uint64_t> digests;
  std::vector<bool> validated;
  for (int64_t i = 0; i < std::ssize(photos); ++i) {
    digests.push_back(read[i].digest);
    validated.push_back(validates(i));
  }
  dataset.hold_out(config.hold_out, config.trainer.seed, digests);
  read_where([&](int64_t i) { return validates(i) != validated[i]; });
  return read;
}

FaceCrops::FaceCrops(Dataset labelled, const TrainingConfig& config, const RunContext& context)
    : dataset(std::move(labelled)),
      description{config.architecture, dataset.scheme},
      ids{"face",
          "hold out the same faces as it did, with its seed and data, or none with --set "
          "data.hold_out=0"},
      size_(config.architecture.size),
      reach_(reach_of(config.augmentation)),
      largest_face_(config.largest_face),
      cache_(context.cache, CacheFolder::Kind::star) {
  std::vector<ReadPhoto> read = read_and_split(config, context);
  if (context.checks_split() && !dataset.listed_twice.empty())
    dataset.problems.push_back(listed_on_both_sides("face", dataset.listed_twice));
  context.require_none(dataset.problems);

  note_reoriented_photos(std::ranges::count(read, true, &ReadPhoto::reoriented), dataset.options);
  Digest all;
  for (size_t i = 0; i < read.size(); ++i) {
    all.add(digests_[i].hex());
    for (size_t index = 0; index < read[i].crops.size(); ++index) {
      const Face& face = dataset.photos[i].faces[index];
      (face.test         ? ids.test
       : face.validation ? ids.validation
                         : ids.training)
          .push_back(face_id(face.id, read[i].digest, read[i].places[index]));
      if (face.trains()) origins_.emplace_back(i, index);
      if (!face.test)
        (face.validation ? validation : training).push_back(std::move(read[i].crops[index]));
    }
  }
  if (training.empty()) context.require_none({"no face is left to train on"});
  description.framing = usual_framing(training, validation);
  digest = all.hex();
}

void FaceCrops::read_into(int face, std::span<std::byte> to) const {
  const size_t photo = origins_[face].first;
  const auto read_again = [&] {
    const LabelledPhoto& labelled = dataset.photos[photo];
    const std::string bytes = read_photograph_file(labelled.file);
    if (digest_of(labelled, bytes).value() != digests_[photo].value())
      refuse("{}: changed while it was being read. Start again", labelled.file.string());
    return crop_faces(labelled, bytes);
  };
  cache_.read_into(key_of(photo), read_again, {fmt::format("{}.pixels", origins_[face].second)},
                   to);
}

}  // namespace ingot::star
