#include "io/console.h"
#include "kernels/core/random.h"
#include "launcher/selftest.h"

namespace ingot::selftest {
namespace {

using Kind = Prediction::Kind;

constexpr size_t kObjects = 12;      // more than the detector's slots, so that it refills them
constexpr size_t kObjectValues = 4;  // the sides of its box

// Returns noisy waves with values from 0 to 1, in which even random weights find shapes.
std::vector<float> generated_plane(const Index3& size, int index) {
  kernels::Random random(0, 0, index, kernels::Use::synthetic_data);
  const std::array rates{random.uniform(0.3F, 1), random.uniform(0.3F, 1), random.uniform(0.3F, 1)};
  std::vector<float> values(volume(size));
  for (int64_t i = 0; float& value : values) {
    const Index3 at = unflatten(i++, size);
    float wave = 1;
    for (int a = 0; a < 3; ++a) wave *= std::cos(rates[a] * float(at[a]));
    value = 0.5F + 0.3F * wave + random.uniform(-0.2F, 0.2F);
  }
  return values;
}

Picture generated_picture(const Index3& size, int index) {
  Picture picture{size[2], size[1], std::vector<Colour>(volume(size))};
  for (int channel = 0; channel < 3; ++channel) {
    for (size_t i = 0; const float value : generated_plane(size, 3 * index + channel))
      picture.pixels[i++][channel] = uint8_t(255 * value);
  }
  return picture;
}

Prediction segment(SegmentationSession& session, const Index3& size) {
  Volume scan{{{.size = size}}, session.channel_counts().front()};
  for (int channel = 0; channel < scan.channels; ++channel)
    std::ranges::copy(generated_plane(size, channel), std::back_inserter(scan.voxels));
  LabelMap labels;
  if (auto* refiner = dynamic_cast<ClickSession*>(&session)) {
    const std::array<Click, 2> clicks{{{true, Click::Coordinates::voxel, {1, 2, 3}, "a click"},
                                       {false, Click::Coordinates::voxel, {5, 4, 1}, "a click"}}};
    labels = refiner->interact(std::move(scan))->refine(clicks);
  } else {
    labels = session.segment(std::move(scan), {});
  }
  return {Kind::labels, {labels.begin(), labels.end()}};
}

double mean_distance(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](float x, float y) { return std::abs(x - y); }) /
         double(a.size());
}

// Rounding reorders objects with nearly equal scores, and changes which ones make the cut. So each
// object is compared with its nearest match, and the median distance is returned.
double median_distance_to_nearest(std::span<const float> got, std::span<const float> wanted) {
  std::vector<double> distances;
  for (size_t i = 0; i < wanted.size(); i += kObjectValues) {
    double& nearest = distances.emplace_back(INFINITY);
    for (size_t j = 0; j < got.size(); j += kObjectValues) {
      nearest = std::min(
          nearest, mean_distance(got.subspan(j, kObjectValues), wanted.subspan(i, kObjectValues)));
    }
  }
  std::ranges::sort(distances);
  return distances.at(distances.size() / 2);
}

}  // namespace

Prediction predict_generated(InferenceSession& session, const Index3& size) {
  if (auto* segmenter = dynamic_cast<SegmentationSession*>(&session))
    return segment(*segmenter, size);

  const Picture picture = generated_picture(size, 0);
  const auto width = float(picture.width);
  std::vector<float> values;
  if (auto* finder = dynamic_cast<LandmarkSession*>(&session)) {
    const FaceQuery face{picture, Square{{width / 2, float(picture.height) / 2}, 0.7F * width}};
    const std::vector<Landmarks> found = finder->find({&face, 1}, {});
    for (const auto& [x, y] : found.front().points)
      values.insert(values.end(), {x / width, y / width});
    return {Kind::landmarks, values};
  }
  if (auto* detector = dynamic_cast<DetectionSession*>(&session)) {
    const std::array<double, 12> projection{
        width, 0, width / 2.0, 0, 0, width, picture.height / 2.0, 0, 0, 0, 1, 0};
    // Random weights find an object at every peak, which is no cause for a warning here.
    const ScopedNoteHandler silence([](const std::string& /*line*/) {});
    for (const RoadObject& object :
         detector->detect_one({picture, camera_of(projection)}, kObjects)) {
      const auto [left, top, right, bottom] = object.box;
      values.insert(values.end(), {left / width, top / width, right / width, bottom / width});
    }
    return {Kind::objects, values};
  }
  auto& colouring = dynamic_cast<ColouringSession&>(session);
  for (const Colour& colour : colouring.colour(picture, generated_picture(size, 1), {}).pixels) {
    for (const uint8_t part : colour) values.push_back(float(part) / 255);
  }
  return {Kind::colours, values};
}

double difference(const Prediction& got, const Prediction& wanted) {
  require(std::ranges::adjacent_find(wanted.values, std::not_equal_to()) != wanted.values.end(),
          "the CPU's prediction is blank, and so would match any fault that gave nothing");
  if (wanted.kind == Kind::objects) return median_distance_to_nearest(got.values, wanted.values);
  require(got.values.size() == wanted.values.size(), "the predictions differ in size");
  if (wanted.kind != Kind::labels) return mean_distance(got.values, wanted.values);
  return std::transform_reduce(got.values.begin(), got.values.end(), wanted.values.begin(), 0.0,
                               std::plus(), std::not_equal_to()) /
         double(got.values.size());
}

}  // namespace ingot::selftest
