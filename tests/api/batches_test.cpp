// The library's batch calls, through the C++ wrapper, beside its single calls on the CPU.
#include <deque>
#include <ingot/ingot.hpp>

#include "io/image/photograph.h"
#include "tests/api/library.h"

namespace ingot::test {
namespace {

class LibraryBatches : public Library, public testing::WithParamInterface<Target> {
 protected:
  void SetUp() override {
    if (const std::string reason = GetParam().why_absent(); !reason.empty()) GTEST_SKIP() << reason;
  }

  Model on_target(const fs::path& path, const std::string& settings) const {
    const std::string plugin = build_folder() / "lib/libingot_cuda_emulated.so";
    const std::string all =
        "{run.precision: float32, run.deterministic: true, run.convolutions: library, " + settings +
        "}";
    return Model(path, {GetParam().is_cpu() ? "cpu" : "0", all.c_str(), "",
                        GetParam().kind == Target::Kind::emulated_gpu ? plugin.c_str() : nullptr});
  }
  ingot_photograph photograph(const std::string& name) {
    const Picture& picture = pictures_.emplace_back(read_photograph(stored_model(name)).picture);
    return {
        picture.pixels.data(), 3 * picture.pixels.size(), 0, INGOT_HOST, INGOT_RGB, picture.width,
        picture.height};
  }

  std::deque<Picture> pictures_;
};

std::vector<float> coordinates_of(std::span<const ingot_landmark> landmarks) {
  std::vector<float> all;
  for (const ingot_landmark& point : landmarks) all.insert(all.end(), {point.x, point.y});
  return all;
}

// Seven faces have 21 crops, which on a GPU are two whole batches and a remainder.
TEST_P(LibraryBatches, OfFacesGiveWhatSingleCallsDo) {
  const std::string settings = "prediction.batch_size: 9, prediction.refinements: 1";
  const Model single(stored_model("star"), {"cpu", "prediction.refinements: 1", "", nullptr});
  const Model batched = on_target(stored_model("star"), settings);
  std::vector<ingot_photograph> photographs;
  std::vector<ingot_box> boxes;
  std::vector<ingot_landmark> wanted;
  for (int i = 0; i < 7; ++i) {
    photographs.push_back(photograph(fmt::format("faces/face_{}.png", i % 5)));
    boxes.push_back({float(i), 3, 28, float(30 - i)});
    std::ranges::copy(single.find_landmarks(photographs.back(), &boxes.back()),
                      std::back_inserter(wanted));
  }
  std::vector<double> progress;
  const auto found = batched.find_landmarks_batch(photographs, boxes,
                                                  {[&](double done) { progress.push_back(done); }});
  EXPECT_THAT(coordinates_of(found),
              testing::Pointwise(testing::FloatNear(1e-3F), coordinates_of(wanted)));
  EXPECT_TRUE(progress.size() > 4 && std::ranges::is_sorted(progress));

  photographs.resize(2);
  for (size_t i = 0; const std::vector<Face>& faces : batched.find_faces_batch(photographs)) {
    const Face alone = single.find_faces(photographs[i++]).at(0);
    ASSERT_EQ(faces.size(), 1);
    EXPECT_NEAR(faces[0].confidence, alone.confidence, 1e-3);
    EXPECT_THAT(coordinates_of(faces[0].landmarks),
                testing::Pointwise(testing::FloatNear(1e-3F), coordinates_of(alone.landmarks)));
  }
  EXPECT_THAT(batched.find_faces_batch({}), testing::IsEmpty());
  EXPECT_THROW(batched.find_landmarks_batch(photographs, boxes), Error);
}

// Six frames of several sizes leave two of a GPU's batch empty.
TEST_P(LibraryBatches, OfFramesGiveWhatSingleCallsDo) {
  const Model single(stored_model("monouni"), kOnCpu);
  const Model batched = on_target(stored_model("monouni"), "");
  std::vector<ingot_photograph> frames;
  std::vector<ingot_camera> cameras;
  for (int i = 0; i < 6; ++i) {
    const ingot_photograph& frame =
        frames.emplace_back(photograph(fmt::format("roads/image_2/00{}.png", i % 4)));
    const double focal = 100 + 10 * i;
    cameras.push_back(
        {{focal, 0, frame.width / 2.0, 0, 0, focal, frame.height / 2.0, 0, 0, 0, 1, 0},
         {0, -1, -0.2}});
  }
  const auto found = batched.detect_objects_batch(frames, cameras);
  ASSERT_EQ(found.size(), frames.size());
  const auto figures = [](const std::vector<ingot_object>& objects) {
    std::vector<float> all;
    for (const ingot_object& o : objects)
      all.insert(all.end(), {o.score, o.box.left / 100, o.z / 100});
    std::ranges::sort(all);  // rounding may reorder objects whose scores nearly tie
    return all;
  };
  for (size_t i = 0; i < frames.size(); ++i) {
    EXPECT_THAT(found[i], testing::Not(testing::IsEmpty()));
    EXPECT_THAT(figures(found[i]),
                testing::Pointwise(testing::FloatNear(1e-3F),
                                   figures(single.detect_objects(frames[i], cameras[i]))));
  }

  std::vector<size_t> counts(frames.size());
  ingot_object only{};
  const auto detect = [&] {
    return ingot_detect_objects_batch(batched.handle(), frames.data(), cameras.data(), 2, &only, 1,
                                      counts.data(), nullptr);
  };
  EXPECT_TRUE(gives(detect(), INGOT_BUFFER_TOO_SMALL, "capacity is 1"));
  EXPECT_TRUE(counts[1] == found[1].size() && only.name == nullptr);
  frames[1].bytes = 5;
  EXPECT_TRUE(gives(detect(), INGOT_BUFFER_TOO_SMALL, "image 1: photograph.bytes is 5"));
}

INSTANTIATE_TEST_SUITE_P(, LibraryBatches,
                         testing::Values(Target{Target::Kind::cpu, DType::f32},
                                         Target{Target::Kind::emulated_gpu, DType::f32},
                                         Target{Target::Kind::gpu, DType::f32}),
                         [](const auto& instance) { return instance.param.name(); });

}  // namespace
}  // namespace ingot::test
