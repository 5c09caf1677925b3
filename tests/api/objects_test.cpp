#include "io/annotations/scenes/formats.h"
#include "io/image/photograph.h"
#include "tests/api/library.h"

namespace ingot::test {
namespace {

// Programs that were compiled against the header rely on these.
static_assert(sizeof(ingot_camera) == 120 && sizeof(ingot_object) == 64);

class LibraryObjects : public Commands {
 protected:
  void take_frame(const std::string& name) {
    const fs::path roads = stored_model("roads");
    picture_ = read_photograph(roads / "image_2" / (name + ".png")).picture;
    frame_ = {picture_.pixels.data(),
              3 * picture_.pixels.size(),
              0,
              INGOT_HOST,
              INGOT_RGB,
              picture_.width,
              picture_.height};
    std::istringstream projection(contents_of(roads / "calib" / (name + ".txt")).substr(3));
    for (double& value : camera_.projection) projection >> value;
    std::istringstream plane(contents_of(roads / "denorm" / (name + ".txt")));
    for (double& value : camera_.ground) plane >> value;
  }

  Picture picture_;
  ingot_photograph frame_{};
  ingot_camera camera_{};
};

TEST_F(LibraryObjects, AreThoseOfPredictAsFramesGrowAndShrink) {
  succeeds(fmt::format("predict {} {} --out found", stored_model("monouni").string(),
                       stored_model("roads").string()));
  const ModelHandle model = opened(stored_model("monouni"));
  ingot_model_info info{};
  ASSERT_TRUE(gives(ingot_model_describe(model.get(), &info), INGOT_OK));
  EXPECT_EQ(info.task, INGOT_TASK_OBJECTS);
  for (const std::string name : {"000", "003", "001"}) {
    take_frame(name);
    std::string text;
    std::array<ingot_object, INGOT_MOST_OBJECTS> found{};
    size_t count = 0;
    ASSERT_TRUE(gives(ingot_detect_objects(model.get(), &frame_, &camera_, found.data(),
                                           found.size(), &count, nullptr),
                      INGOT_OK));
    for (const ingot_object& o : std::span(found).first(count)) {
      text += to_kitti_line(o.name, {o.kind,
                                     0,
                                     0,
                                     o.alpha,
                                     same_bits<Rectangle>(o.box),
                                     o.height,
                                     o.width,
                                     o.length,
                                     {o.x, o.y, o.z},
                                     o.yaw,
                                     o.score});
      EXPECT_EQ(o.kind, o.name == std::string("car") ? 0 : 2);
    }
    EXPECT_NE(text, "");
    EXPECT_EQ(text, file("found/" + name + ".txt"));
  }
}

TEST_F(LibraryObjects, AFaultWritesNothing) {
  take_frame("001");
  const ModelHandle model = opened(stored_model("monouni"));
  std::array<ingot_object, INGOT_MOST_OBJECTS> found{};
  size_t count = 999;
  const auto detect = [&](const ingot_camera* camera, size_t capacity = INGOT_MOST_OBJECTS) {
    return ingot_detect_objects(model.get(), &frame_, camera, found.data(), capacity, &count,
                                nullptr);
  };
  const auto with = [&](int index, double value) {
    ingot_camera camera = camera_;
    (index < 12 ? camera.projection[index] : camera.ground[index - 12]) = value;
    return detect(&camera);
  };
  EXPECT_TRUE(gives(detect(&camera_, 1), INGOT_BUFFER_TOO_SMALL, "capacity is 1"));
  EXPECT_TRUE(gives(detect(nullptr), INGOT_INVALID_ARGUMENT, "camera is null"));
  EXPECT_TRUE(gives(with(0, NAN), INGOT_BAD_INPUT, "not finite"));
  EXPECT_TRUE(gives(with(10, 0), INGOT_BAD_INPUT, "row by row"));
  EXPECT_TRUE(gives(with(2, 960), INGOT_BAD_INPUT, "outside the frame"));
  ingot_camera unknown = camera_;
  std::ranges::fill(unknown.ground, 0);
  EXPECT_TRUE(gives(detect(&unknown), INGOT_BAD_INPUT, "tilted cameras"));
  EXPECT_TRUE(gives(with(13, NAN), INGOT_BAD_INPUT, "normal"));
  EXPECT_TRUE(gives(ingot_detect_objects(opened(stored_model("star")).get(), &frame_, &camera_,
                                         found.data(), 9, &count, nullptr),
                    INGOT_INVALID_ARGUMENT, "does not detect objects"));
  EXPECT_TRUE(count == 999 && found[0].name == nullptr);
  EXPECT_TRUE(gives(detect(&camera_), INGOT_OK));
  EXPECT_EQ(count, read_kitti_labels(stored_model("monouni_001.txt")).size());
}

}  // namespace
}  // namespace ingot::test
