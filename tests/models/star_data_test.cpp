#include "launcher/cli/settings.h"
#include "models/star/family.h"
#include "models/star/training.h"
#include "tests/support/faces.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"
#include "tests/support/training.h"

namespace ingot::test {
namespace {

Settings star_settings(const std::vector<std::string>& assignments = {}) {
  return recipe_with("star-tiny", assignments);
}

star::FaceCrops crops_of(const fs::path& data, const std::vector<std::string>& assignments = {},
                         const std::string& wanted = "") {
  const Settings settings = star_settings(assignments);
  return {star::Dataset(data, settings, wanted, nullptr), settings, {data}};
}

std::vector<std::string> problems_of(const fs::path& data) {
  return check_training(star_settings(), data).problems;
}

std::vector<std::string> validation_photos(const star::FaceCrops& crops) {
  std::vector<std::string> names;
  for (const CaseId& id : crops.ids.validation)
    names.push_back(id.name.substr(0, id.name.find('.')));
  return names;
}

TEST(StarSchemes, ThePointCountPicksTheDefinition) {
  for (const auto& [count, name, edges] :
       {std::tuple{98, "WFLW", 9}, {68, "300W", 9}, {29, "COFW", 7}}) {
    const auto scheme = star::Scheme::from(star_settings(), count);
    EXPECT_EQ(scheme.name, name);
    EXPECT_EQ(scheme.edges.size(), edges);
    EXPECT_EQ(star::Scheme::from_json(scheme.to_json()).to_json(), scheme.to_json());
  }
  EXPECT_EQ(star::Scheme::from(star_settings({"metric.norm=pupil"}), 68).between[1],
            (star::Indices{42, 43, 44, 45, 46, 47}));
  EXPECT_EQ(star::Scheme::from(star_settings({"data.definition=300vw"}), 68).threshold, 0.1);
  EXPECT_EQ(star::Scheme::from(star_settings(), 68)
                .measured_as(star_settings({"data.definition=300vw"}))
                .threshold,
            0.1);
}

TEST(StarSchemes, AUsersOwnPointsAreSettings) {
  const auto scheme =
      star::Scheme::from(star_settings({"landmarks.edges=[0-1, [2, 4-3, 2]]",
                                        "landmarks.flip_pairs=[[0, 1], [3, 4], [1, 0]]",
                                        "metric.between=[0, [3, 4]]"}),
                         5);
  EXPECT_EQ(scheme.edges, (std::vector<star::Indices>{{0, 1}, {2, 4, 3, 2}}));
  EXPECT_EQ(scheme.opposite, (star::Indices{1, 0, 2, 4, 3}));
  EXPECT_EQ(scheme.distance({{0, 0}, {9, 9}, {9, 9}, {2, 4}, {4, 4}}), 5);
  for (const std::string bad :
       {"landmarks.edges=[0-5]", "landmarks.edges=[0, 1]", "landmarks.flip_pairs=[[0, 1], [1, 2]]",
        "landmarks.flip_pairs=[0, 1]", "metric.between=[1]", "metric.between=[1, 1]",
        "metric.norm=pupil"}) {
    EXPECT_THAT(refusal([&] { star::Scheme::from(star_settings({bad}), 5); }),
                mentions({"--set", bad.substr(0, bad.find('='))}));
  }
}

TEST(StarSchemes, MirroringSwapsUpstreamsPairs) {
  // After those of the jaw, which run from both of its ends.
  for (const auto& [count, jaw, others] :
       {std::tuple{
            98, 32,
            "33-46 34-45 35-44 36-43 37-42 38-50 39-49 40-48 41-47 55-59 56-58 60-72 61-71 62-70 "
            "63-69 64-68 65-75 66-74 67-73 76-82 77-81 78-80 83-87 84-86 88-92 89-91 93-95 96-97"},
        {68, 16,
         "17-26 18-25 19-24 20-23 21-22 31-35 32-34 36-45 37-44 38-43 39-42 40-47 41-46 48-54 "
         "49-53 50-52 55-59 56-58 60-64 61-63 65-67"},
        {29, 0, "0-1 2-3 4-6 5-7 8-9 10-11 12-14 13-15 16-17 18-19 22-23"}}) {
    star::Indices wanted(count);
    for (int i = 0; i < count; ++i) wanted[i] = i <= jaw ? jaw - i : i;
    std::istringstream pairs(others);
    for (int a = 0, b = 0; pairs >> a && pairs.ignore() >> b;) wanted[a] = b, wanted[b] = a;
    EXPECT_EQ(star::Scheme::from(star_settings(), count).opposite, wanted);
  }
}

TEST(StarScores, FollowTheirDefinitions) {
  const auto scheme = star::Scheme::from(star_settings({"metric.between=[0, 1]"}), 2);
  EXPECT_DOUBLE_EQ(star::face_error({{3, 4}, {10, 1}}, {{0, 0}, {10, 0}}, scheme), 0.3);
  const star::Scores scores({0.02, 0.3, 0.06, 0.1}, 0.1);
  EXPECT_DOUBLE_EQ(scores.nme(), 0.12);
  EXPECT_EQ(scores.failure_rate(), 0.25);
  EXPECT_NEAR(scores.auc(), (0.8 + 0.4) / 4, 5e-4);
  EXPECT_DOUBLE_EQ(star::Scores({0}, 0.05).auc(), 1);
}

TEST(StarData, WithNoSplitASeededTenthIsHeldOut) {
  const Scratch folder;
  write_faces(folder, "a", 12);
  write_faces(folder, "b/deeper", 8, 12);
  folder.write("README.txt", "Twenty faces.");
  const auto first = validation_photos(crops_of(folder.path()));
  EXPECT_EQ(first.size(), 2);
  EXPECT_EQ(validation_photos(crops_of(folder.path())), first);
  EXPECT_NE(validation_photos(crops_of(folder.path(), {"seed=1"})), first);
  EXPECT_THAT(validation_photos(crops_of(folder.path(), {"data.hold_out=0"})), testing::IsEmpty());
  EXPECT_EQ(validation_photos(crops_of(folder.path(), {}, "Deeper")).size(), 8);
}

TEST(StarData, NamesOfFoldersAndFilesGiveTheSplit) {
  const Scratch folder;
  write_faces(folder, "test/afw", 2);  // the data's own path does not count
  write_faces(folder, "test/lfpw/trainset", 2, 2);
  write_faces(folder, "test/lfpw/TestSet", 1, 4);
  write_faces(folder, "test/ibug", 1, 5);
  const star::FaceCrops tested = crops_of(folder / "test");
  EXPECT_THAT(split_names(tested.ids)["test"].dump(), mentions({"face_04", "face_05"}));
  EXPECT_THAT(validation_photos(tested), testing::ElementsAre(testing::Lt("face_04")));
  write_faces(folder, "test/val", 1, 6);
  const star::FaceCrops with_validation = crops_of(folder / "test");
  EXPECT_THAT(validation_photos(with_validation), testing::ElementsAre("face_06"));
  EXPECT_EQ(with_validation.training.size(), 4);

  const auto row = [](int i) {
    return tsv_row(fmt::format("C:\\data\\AFW\\face_{:02}.png", i), DrawnFace(i).points) + "\n";
  };
  folder.write("test/train_test/train.tsv", row(0) + row(0));
  folder.write("test/train_test/test.tsv", row(1));
  folder.write("test/train_test/test_blur_metadata.tsv", row(1));
  const star::FaceCrops listed = crops_of(folder / "test");
  EXPECT_EQ(listed.ids.test.size(), 1);
  EXPECT_EQ(listed.training.size(), 2);
  EXPECT_EQ(listed.description.framing.side, 1.25F);
}

TEST(StarData, APhotographOfTheSameNameInAnotherFolderIsNotTaken) {
  const Scratch folder;
  write_faces(folder, "trainset", 2);
  write_faces(folder, "testset", 2);
  fs::remove(folder / "testset/face_00.png");
  EXPECT_THAT(problems_of(folder.path()),
              testing::ElementsAre(mentions({"testset/face_00.pts", "missing"})));
  folder.write("all.tsv", tsv_row("testset/face_00.png", DrawnFace(0).points) + "\n" +
                              tsv_row("face_01.png", DrawnFace(1).points));
  EXPECT_THAT(problems_of(folder.path()), testing::ElementsAre(mentions({"line 1", "missing"}),
                                                               mentions({"line 2", "any of"})));
}

TEST(StarData, SplitsAreFoundInTheNamesThatPeopleGiveThem) {
  using enum star::Part;
  for (const auto& [path, part] : {std::pair{"TestData", test},
                                   {"TrainData", training},
                                   {"dev", validation},
                                   {"eval", test},
                                   {"300W/01_Indoor", test},
                                   {"ibug/afw", unspecified},
                                   {"ibug/helen/trainset", training},
                                   {"ibug/ibug", test},
                                   {"test/afw", test},
                                   {"contest", unspecified}}) {
    EXPECT_EQ(star::part_of(path), part) << path;
  }
}

TEST(StarData, FacesOfTheSameNameAndPlaceAreToldApart) {
  const Scratch folder;
  write_faces(folder, "train", 2);
  write_faces(folder, "val", 1);
  EXPECT_THAT(validation_photos(crops_of(folder.path())), testing::ElementsAre("val/face_00"));
}

TEST(StarData, TsvsMayHavePandasHeadersAndRepeatAFace) {
  const Scratch folder;
  write_faces(folder, "all", 3);
  const auto row = [](int i) {
    return tsv_row(fmt::format("face_{:02}.png", i), DrawnFace(i).points) + "\n";
  };
  folder.write("train.tsv", "\t0\t1\t2\t3\t4\t5\n0\t" + row(0) + "1\t" + row(1) + "2\t" + row(1));
  folder.write("val.tsv", "0\t1\t2\t3\t4\t5\n" + row(2));
  const star::FaceCrops crops = crops_of(folder.path());
  EXPECT_THAT(validation_photos(crops), testing::ElementsAre("face_02"));
  EXPECT_EQ(crops.training.size(), 3);
}

TEST(StarData, TheNearestPhotographIsTakenAndNeverAStandIn) {
  const Scratch folder;
  write_faces(folder, "elsewhere", 1);
  for (const std::string video : {"set/001", "set/002"}) {
    folder.write(video + "/images/face_00.png", to_png(DrawnFace(0).picture));
    folder.write(video + "/annot/face_00.pts", to_pts_text(DrawnFace(0).points, 1));
  }
  const star::FaceCrops crops =
      crops_of(folder / "set", {"data.images=" + (folder / "elsewhere").string()});

  EXPECT_EQ(crops.dataset.photos.at(1).file, folder / "set/002/images/face_00.png");

  const Points points = DrawnFace(0).points;
  folder.write("elsewhere/all.tsv",
               tsv_row("a/face_00.png", points) + "\n" + tsv_row("b/face_00.png", points));
  EXPECT_THAT(problems_of(folder / "elsewhere"),
              testing::ElementsAre(mentions({"line 2", "both be read from"})));
}

TEST(StarData, APointAtMinusOneIsUnlabelled) {
  const Scratch folder;
  write_faces(folder, ".", 3);
  Points points = DrawnFace(1).points;
  points[2] = {-1, -1};
  folder.write("face_01.pts", to_pts_text(points, 0));
  EXPECT_THAT(problems_of(folder.path()),
              testing::ElementsAre(mentions({"face_01.pts", "unlabelled"})));
  EXPECT_EQ(crops_of(folder.path(), {"data.skip_incomplete=true"}).dataset.photos.size(), 2);
}

TEST(StarData, PointsOfTheStoredPixelsAreTurnedWithThem) {
  const DrawnFace face(0);
  Picture transposed{48, 56, face.picture.pixels};
  for (int i = 0; i < 48 * 56; ++i)
    transposed.pixels[i] = face.picture.pixels[i % 48 * 56 + i / 48];
  Points stored;
  for (const int i : {1, 0, 2, 4, 3}) stored.push_back({face.points[i].y, face.points[i].x});
  const Scratch upright;
  const Scratch turned;
  upright.write("a.png", png_of(transposed, 5));
  upright.write("a.pts", to_pts_text(face.points, 1));
  turned.write("a.png", png_of(transposed, 5));
  turned.write("a.pts", to_pts_text(stored, 1));
  const auto cut = [](const Scratch& folder, const char* frame) {
    const star::FaceCrops crops =
        crops_of(folder.path(), {frame, "landmarks.flip_pairs=[[0, 1], [3, 4]]"});
    const star::FaceCrop& crop = crops.training.at(0);
    std::vector<std::byte> pixels(size_t{3} * crop.picture.width * crop.picture.height);
    crops.read_into(0, pixels);
    return std::pair{pixels, to_pts_text(crop.points, 0)};
  };
  EXPECT_EQ(cut(turned, "data.frame=stored"), cut(upright, "data.frame=upright"));
}

class StarBatches : public OnEveryTarget {};

TEST_P(StarBatches, LandmarksStayOnTheirDotsThroughAugmentation) {
  const Scratch folder;
  write_faces(folder, ".", 16);
  for (const std::string largest : {"", "16"}) {
    const std::vector<std::string> changes{"landmarks.flip_pairs=[[0, 1], [3, 4]]",
                                           "landmarks.edges=[0-2]", "network.attention=true",
                                           "data.hold_out=0", "data.largest_face=" + largest};
    const star::FaceCrops crops = crops_of(folder.path(), changes);
    star::TrainingConfig config(star_settings(changes));
    config.trainer.seed = 5;
    config.augmentation = {1, 0.5F, 0.2F, 0.1F, 0.05F};
    const star::Batch batch(crops.description, 16, runtime_.dtype, [&](const TensorType& type) {
      return Variable(*runtime_.device, type);
    });
    star::make_loader(crops, config, {0, 16, 16}, Variable({DType::i64, {1}}), batch, runtime_)
        ->load(0);

    const std::vector<double> image = as_doubles(batch.image.download());
    const std::vector<double> points = as_doubles(batch.landmarks.download());
    const std::vector<double> maps = as_doubles(batch.point_maps.download());
    int inside = 0;
    for (int64_t sample = 0; sample < 16; ++sample) {
      EXPECT_LT(points[sample * 10], points[sample * 10 + 1])
          << "the left eye is on the left, mirrored or not";
      for (int point = 0; point < 5; ++point) {
        const auto x = int64_t((points[sample * 10 + point] + 1) * 32);
        const auto y = int64_t((points[sample * 10 + 5 + point] + 1) * 32);
        if (std::min(x, y) < 1 || std::max(x, y) > 62) continue;
        ++inside;
        const int channel = std::array{
            2, 2, 1, 0, 0}[point];  // red, green and blue dots, in a picture that starts with blue
        EXPECT_GT(image[((sample * 64 + y) * 64 + x) * 3 + channel], 0.4) << sample << ' ' << point;
        EXPECT_GT(maps[((sample * 16 + y / 4) * 16 + x / 4) * 5 + point], 0.05);
      }
    }
    EXPECT_GT(inside, 35);
  }
}

INGOT_ON_EVERY_TARGET(StarBatches);

}  // namespace
}  // namespace ingot::test
