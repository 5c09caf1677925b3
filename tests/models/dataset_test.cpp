#include "models/segmentation/dataset.h"

#include "models/segmentation/scoring.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using namespace segmentation;
using testing::ElementsAre;
using testing::IsEmpty;

LabelScheme scheme_of(const char* labels, const char* order = "null") {
  const Json parsed = Json::parse(order);
  return LabelScheme::parse(Json::parse(labels), &parsed);
}

TEST(Labels, BothLayoutsAndGapsGiveOneScheme) {
  for (const char* text :
       {R"({"background": 0, "a": 1, "b": 200})", R"({"200": "b", "0": "background", "1": "a"})",
        R"({"b": "200", "a": 1.0})", R"({"b": " 200", "a": "1.0"})",
        R"({"1 ": "a", "200": "b"})"}) {
    const LabelScheme scheme = scheme_of(text);
    EXPECT_THAT(scheme.values, ElementsAre(0, 1, 200));
    EXPECT_THAT(scheme.output_names, ElementsAre("background", "a", "b"));
    EXPECT_EQ(scheme.label_of(200), 2);
  }
}

TEST(Labels, RegionsKeepTheirOrderAndTheIgnoreLabelHasNoOutput) {
  const LabelScheme scheme =
      scheme_of(R"({"background": 0, "whole": [1, 2, 4], "core": [4, 1], "inner": 4, "Ignore": 9})",
                "[2, 1, 4]");
  EXPECT_THAT(scheme.targets.labels_of_output,
              ElementsAre(ElementsAre(1, 2, 3), ElementsAre(1, 3), ElementsAre(3)));
  EXPECT_EQ(scheme.targets.ignored_label, 4);
  const Json stored = scheme.to_json();
  EXPECT_EQ(LabelScheme::parse(stored.at("labels"), &stored.at("regions_class_order")).to_json(),
            stored);
}

TEST(Labels, FaultsAreNamed) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"background": 0})", "nothing but the background"},
           {R"({"background": 1, "a": 0})", "background is not 0"},
           {R"({"a": 1, "b": 1})", "two names"},
           {R"({"a": 1.5})", "whole number"},
           {R"({"a": -1})", "whole number"},
           {R"({"a": 2, "ignore": 1})", "above all"},
           {R"({"a": [1, 2]})", "regions_class_order"},
           {"[1]", "must name"}}) {
    EXPECT_THAT(refusal([labels = text] { scheme_of(labels); }), mentions({cause}));
  }
}

TEST(Labels, MirrorPairsSwapLabelsAndRegions) {
  const LabelScheme scheme =
      scheme_of(R"({"both": [1, 2], "Left": 1, "Right": 2, "other": 3})", "[1, 1, 2, 3]");
  const MirrorPairs pairs = MirrorPairs::parse(Json::parse(R"([["left", 2]])"), scheme);
  EXPECT_THAT(pairs.labels, ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(pairs.outputs, ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(refusal([&] { MirrorPairs::parse(Json::parse("[[1, 3]]"), scheme); }),
              mentions({"\"both\" is not a region"}));
  EXPECT_THAT(refusal([&] { MirrorPairs::parse(Json::parse(R"(["Left", "Right"])"), scheme); }),
              mentions({"[left, right]"}));
}

TEST(Folds, AreScikitLearns) {
  const auto validation = [](int count) {
    std::vector<std::string> names(count);
    for (int i = 0; i < count; ++i) names[i] = char('a' + i);
    std::string text;
    for (const Split& fold : default_folds(names)) {
      EXPECT_EQ(fold.training.size() + fold.validation.size(), count);
      text += fmt::format("{} ", fmt::join(fold.validation, ""));
    }
    return text;
  };
  EXPECT_EQ(validation(7), "dg ae b f c ");
  EXPECT_EQ(validation(12), "adi hkl gj be cf ");
  EXPECT_EQ(validation(2).size(), 4);
}

class Layouts : public testing::Test {
 protected:
  Dataset open(const std::string& more_keys, const std::vector<std::string>& files) {
    for (const std::string& file : files) folder_.write(file, "");
    folder_.write(
        "dataset.json",
        R"({"channel_names": {"1": "T2", "0": "T1"}, "labels": {"a": 1})" + more_keys + "}");
    return open_dataset(folder_.path());
  }

  Scratch folder_;
};

TEST_F(Layouts, FoldersPairByNameAndSkipHiddenFiles) {
  const Dataset dataset =
      open("", {"imagesTr/a.1_0000.nii.gz", "imagesTr/a.1_0001.nii.gz", "imagesTr/._b_0000.nii.gz",
                "imagesTr/Thumbs.db", "imagesTr/p_0007.mha", "labelstr/a.1.NRRD",
                "labelstr/p_0007.mha"});
  EXPECT_THAT(dataset.problems, IsEmpty());
  EXPECT_THAT(dataset.channel_names, ElementsAre("T1", "T2"));
  ASSERT_EQ(dataset.cases.size(), 2);
  EXPECT_EQ(dataset.cases[0].images.size(), 2);
  EXPECT_EQ(dataset.cases[1].name, "p_0007");
}

TEST_F(Layouts, EveryUnpairedFileIsReported) {
  const Dataset dataset = open("", {"imagesTr/a_0000.nii", "imagesTr/b_0000.nii",
                                    "imagesTr/b_0002.nii", "labelsTr/b.nii", "labelsTr/c.nii"});
  EXPECT_THAT(dataset.problems,
              ElementsAre(mentions({"a_0000.nii", "no label"}), mentions({"b_0002.nii", "b_0001"}),
                          mentions({"c.nii", "no image"})));
}

TEST_F(Layouts, ListsOfCasesReplaceTheFolders) {
  EXPECT_EQ(open(R"(, "training": [{"image": ".\\x\\a.nii", "label": "./y/a.nii"}])", {})
                .cases.at(0)
                .images.at(0),
            folder_ / "x/a.nii");
  EXPECT_EQ(open(R"(, "training": [{"image": "x/a.nii", "label": "y/a.nii"}])", {"x/a_0000.nii"})
                .cases.at(0)
                .images.at(1),
            folder_ / "x/a_0001.nii");
  EXPECT_EQ(open(R"(, "dataset": {"one": {"images": ["p.nii", "q.nii"], "label": "r.nii"}})", {})
                .cases.at(0)
                .name,
            "one");
}

TEST_F(Layouts, MonaisListsGiveACaseSeveralImages) {
  const Dataset dataset = open(R"(, "training": [
      {"image": ["B_01/B_01_t2.nii", "B_01/B_01_t1.nii"], "label": "B_01/B_01_seg.nii"},
      {"image": ["x/t2_7.nii", "x/adc_7.nii"], "label": "y/c7.nii"},
      {"image": ["s1/anat/T1.nii", "s1/anat/T2.nii"], "label": "s1/seg.nii"},
      {"image": ["s2/anat/T1.nii", "s2/anat/T2.nii"], "label": "s2/seg.nii"}])",
                               {});
  std::vector<std::string> names;
  std::ranges::transform(dataset.cases, std::back_inserter(names), &CaseFiles::name);
  EXPECT_THAT(names, ElementsAre("B_01", "c7", "s1_anat_seg", "s2_anat_seg"));
  EXPECT_THAT(dataset.cases[0].images,
              ElementsAre(folder_ / "B_01/B_01_t2.nii", folder_ / "B_01/B_01_t1.nii"));
}

TEST_F(Layouts, ADataSetOfLossyPicturesIsNamedAsOne) {
  EXPECT_THAT(refusal([&] { open("", {"imagesTr/a_0000.jpg", "labelsTr/a.jpg"}); }),
              mentions({"a.jpg", "PNG or TIFF"}));
}

TEST_F(Layouts, SplitsComeFromTheDataFolder) {
  const Dataset dataset =
      open("", {"imagesTr/a.nii", "imagesTr/b.nii", "labelsTr/a.nii", "labelsTr/b.nii"});
  folder_.write("splits_final.json",
                R"([{"train": ["b"], "val": ["a"]}, {"train": ["a"], "val": ["z"]}])");
  EXPECT_THAT(choose_fold(dataset, 0, {}).validation, ElementsAre("a"));
  EXPECT_THAT(choose_fold(dataset, std::nullopt, {}).training, ElementsAre("a", "b"));
  EXPECT_THAT(refusal([&] { choose_fold(dataset, 1, {}); }),
              mentions({"splits_final.json", "lacks: z"}));
  EXPECT_THAT(refusal([&] { choose_fold(dataset, 2, {}); }),
              mentions({"splits_final.json", "no fold 2"}));
}

TEST_F(Layouts, SplitsMayNameCasesAsPeopleTypeThem) {
  const Dataset dataset{
      folder_.path(), {}, {}, {{"7", {}}, {"Case 1.2", {}}, {"aB", {}}, {"ab", {}}, {"t", {}}}};
  const auto validation = [&](const Json& name) {
    const Json fold{{"Train", {"t"}}, {"VAL", Json::array({name})}};
    folder_.write("Splits_Final.json", "\xEF\xBB\xBF" + Json::array({fold}).dump());
    return choose_fold(dataset, 0, {}).validation.at(0);
  };
  for (const char* name : {"case 1.2", " Case 1.2\u00A0", "CASE 1.2.NII.GZ", "Case 1.2_0000",
                           "imagesTr\\Case 1.2_0000.nrrd"})
    EXPECT_EQ(validation(name), "Case 1.2");
  EXPECT_EQ(validation(7), "7");
  EXPECT_EQ(validation("ab.nii"), "ab");
  EXPECT_THAT(refusal([&] { validation("AB"); }), mentions({"Splits_Final.json", "any of aB, ab"}));
  EXPECT_THAT(refusal([&] { validation("Case 1"); }), mentions({"lacks: Case 1"}));
}

class Cases : public testing::Test {
 protected:
  static constexpr Geometry kGrid{{4, 5, 6}, {3, 0.01, 0.01}};

  static Case read(const std::vector<float>& first_labels, const Geometry& label_grid = kGrid,
                   const Geometry& image_grid = kGrid, const ReadOptions& options = {1}) {
    const Scratch folder;
    std::vector<float> labels = first_labels;
    labels.resize(volume(label_grid.size));
    std::vector<float> image(volume(image_grid.size), 1);
    image[0] = 2;  // a blank one would be refused
    write_image(folder / "image.nii", {image_grid}, image);
    write_image(folder / "label.nii", {label_grid}, labels);
    return read_case({"case", {folder / "image.nii"}, folder / "label.nii"}, options,
                     scheme_of(R"({"a": 1, "b": 255})"));
  }
  static Geometry sheared(Geometry geometry, double degrees) {
    geometry.axes[0] = {0, std::sin(degrees / 57.29578), std::cos(degrees / 57.29578)};
    return geometry;
  }
};

TEST_F(Cases, WholeFloatsAreLabels) {
  EXPECT_THAT(std::vector(read({255, 1.00001F, 0}).labels), testing::Contains(2).Times(1));
  EXPECT_EQ(read({255, 1.00001F}).labels[1], 1);
}

TEST_F(Cases, BadLabelsAreNamedWithTheirCounts) {
  EXPECT_THAT(refusal([] { read({2, 2, 2, -1}); }),
              mentions({"label.nii", "-1 (1 voxel)", "2 (3 voxels)", "Declare"}));
  EXPECT_THAT(refusal([] { read({0.5, 0.5}); }), mentions({"0.5 (2 voxels)", "nearest neighbour"}));
  std::vector<float> image(120);
  std::iota(image.begin(), image.end(), 0.F);
  EXPECT_THAT(refusal([&] { read(image); }), mentions({"looks like an image"}));
}

TEST_F(Cases, HeadersMayDifferOnlyByRounding) {
  Geometry moved = kGrid;
  moved.origin[0] = 1e-4;
  EXPECT_NO_THROW(read({}, moved));
  moved.origin[0] = 0.02;
  EXPECT_THAT(refusal([&] { read({7}, moved); }),
              mentions({"label.nii", "image.nii", "origin (0.02, 0, 0)", "origin (0, 0, 0)",
                        "ignore_header_mismatch", "7 (1 voxel)"}));
  EXPECT_NO_THROW(read({}, moved, kGrid, {1, true}));
  moved.size[0] = 3;
  EXPECT_THAT(refusal([&] { read({}, moved, kGrid, {1, true}); }), mentions({"6x5x3", "6x5x4"}));
}

TEST_F(Cases, AFlipThatOnlyTheSformShowsIsRefused) {
  const Scratch folder;
  write_image(folder / "image.nii", {kGrid}, std::vector<float>(120));
  std::string bytes = contents_of(folder / "image.nii");
  bytes[254] = 2;        // sform_code: aligned, so that the qform is preferred
  bytes[283] ^= '\x80';  // the sign of srow_x[0]
  const CaseFiles files{"case", {folder / "image.nii"}, folder.write("label.nii", bytes)};
  EXPECT_THAT(refusal([&] { read_case(files, {1}, scheme_of(R"({"a": 1})")); }),
              mentions({"does not lie on the grid"}));
}

TEST_F(Cases, SlightSkewIsRepairedAndShearIsRefusedAtAnyVoxelSize) {
  for (const double spacing : {0.001, 1.0, 50.0}) {
    const Geometry grid{{4, 5, 6}, {spacing, spacing, spacing}};
    EXPECT_THAT(read({}, grid, grid).warnings, IsEmpty());
    EXPECT_THAT(read({}, sheared(grid, 0.05), sheared(grid, 0.05)).warnings,
                ElementsAre(mentions({"image.nii", "0.05 degrees"})));
    EXPECT_THAT(refusal([&] { read({}, sheared(grid, 2), sheared(grid, 2)); }),
                mentions({"image.nii", "2 degrees", "resample_sheared"}));
  }
}

TEST_F(Cases, AShearedScanIsStraightenedOnRequestAndItsMaskGoesBack) {
  const Geometry grid = sheared({{4, 5, 6}}, 20);
  std::vector<float> labels(120);
  for (size_t i = 0; i < labels.size(); i += 7) labels[i] = 1;
  const Case scan = read(labels, grid, grid, {1, false, true});
  EXPECT_LT(scan.image.geometry().skew_degrees(), 1e-6);
  EXPECT_EQ(scan.image.geometry().size, (Index3{4, 6, 6}));
  EXPECT_EQ(std::ranges::count_if(scan.image.voxels, [](float v) { return v >= 1; }), 120);
  EXPECT_THAT(on_source_grid({scan.labels.begin(), scan.labels.end()}, scan),
              testing::ElementsAreArray(labels));
  EXPECT_THAT(source_labels(scan), testing::ElementsAreArray(labels));
}

Json score(const LabelScheme& scheme,
           const std::vector<std::pair<std::vector<int16_t>, std::vector<uint16_t>>>& cases) {
  Evaluator board(scheme, {{}, 0.1});
  for (const auto& [labels, prediction] : cases)
    board.add("case", labels, predicted_labels(prediction, scheme), {{1, 1, 4}});
  return board.evaluation({}).metrics;
}

TEST(Scoring, AveragesCasesThenClassesAndSkipsWhatIsEmptyOrIgnored) {
  const LabelScheme scheme = scheme_of(R"({"a": 1, "b": 5, "never": 6, "ignore": 7})");
  const Json metrics = score(scheme, {{{1, 1, 2, 4}, {1, 0, 5, 5}}, {{1, 0, 0, 0}, {0, 0, 0, 0}}});
  EXPECT_DOUBLE_EQ(metrics["classes"]["a"]["dice"].get<double>(), 1 / 3.0);
  EXPECT_DOUBLE_EQ(metrics["classes"]["a"]["iou"].get<double>(), 0.25);
  EXPECT_DOUBLE_EQ(metrics["classes"]["b"]["dice"].get<double>(), 1);
  EXPECT_DOUBLE_EQ(metrics["dice"].get<double>(), 2 / 3.0);
  const Json empty = score(scheme, {{{0, 0, 0, 0}, {0, 0, 0, 0}}});
  for (const char* key : {"dice", "iou", "flare_dice", "nsd", "lesion_f1"})
    EXPECT_TRUE(std::isnan(empty[key].get<double>())) << key;
}

TEST(Scoring, ARegionIsTheUnionOfItsLabels) {
  const Json metrics =
      score(scheme_of(R"({"whole": [1, 2], "core": 2})", "[1, 2]"), {{{1, 2, 2, 0}, {2, 1, 2, 0}}});
  EXPECT_EQ(metrics["classes"]["whole"]["dice"], 1);
  EXPECT_EQ(metrics["classes"]["core"]["dice"], 0.5);
}

}  // namespace
}  // namespace ingot::test
