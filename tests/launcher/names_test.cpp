// Cases, classes and files whose names hold markup, quotes, paths or other alphabets.
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

class Names : public Commands {
 protected:
  static constexpr const char* kMarkup = "<x-tag a=\"1\" b='2'>&lt;";
  static constexpr const char* kForeign = "Müller 1.2 患者";

  // Each has the same scan, and is held out.
  void hold_out(const std::vector<std::string>& names) const {
    const Json files{{"images", {"imagesTr/phantom_00_0000.nii.gz"}},
                     {"label", "labelsTr/phantom_00.nii.gz"}};
    Json tree{{"channel_names", {{"0", kMarkup}}},
              {"labels", {{"background", 0}, {kMarkup, 1}, {"=1+1, ü\n: #", 2}}},
              {"dataset",
               {{"trained",
                 {{"images", {"imagesTr/phantom_01_0000.nii.gz"}},
                  {"label", "labelsTr/phantom_01.nii.gz"}}}}}};
    for (const std::string& name : names) tree["dataset"][name] = files;
    folder_.write("data/dataset.json", tree.dump());
    const Json fold{{"train", {"trained"}}, {"val", names}};
    folder_.write("data/splits_final.json", Json::array({fold}).dump());
  }

  void expect_only_text_in(const std::string& run) const {
    const std::string report = file(run + "/report.html");
    EXPECT_THAT(report, mentions({"&#60;x-tag", kForeign})) << run;
    EXPECT_EQ(report.find("<x-tag"), std::string::npos) << run;
    EXPECT_FALSE(log_of(run).empty());
  }
};

TEST_F(Names, OfCasesAndClassesStayTextInEveryOutput) {
  hold_out({kMarkup, kForeign});
  folder_.write("small.yaml",
                "network: {size: [8, 8, 8], window: [2, 2, 2], features: 8, strides: [[2, 2, 2]], "
                "convolution_only_stages: 1, heads: [2]}\nsamples_per_epoch: 2\nfold: 0\n");
  for (const std::string recipe :
       {"unet-tiny", "pnet --set network.width=4", "phtrans-fine -c small.yaml"}) {
    const std::string run = words(recipe)[0];
    succeeds(fmt::format("train {} --data data --out {} --steps 1", recipe, run));
    expect_only_text_in(run);
    const std::string evaluate = fmt::format("evaluate {} --data data --split val", run);
    const Json scores = json_of(evaluate);
    EXPECT_THAT(scores.at("cases").dump(), mentions({Json(kMarkup).dump(), kForeign})) << run;
    if (run == "pnet") continue;  // it merges the classes
    EXPECT_TRUE(scores.at("classes").contains(kMarkup)) << run;
    EXPECT_TRUE(scores.at("classes").contains("=1+1, ü\n: #")) << run;
    EXPECT_THAT(succeeds(evaluate).out, mentions({kMarkup, "\n=1+1, ü?: #  "})) << run;
    EXPECT_THAT(file(run + "/scores.csv"), mentions({"a=\"\"1\"\"", ",\"'=1+1, ü\n: #\","})) << run;
  }
}

TEST_F(Names, OfCasesEachGetAMaskInsideTheRunsFolder) {
  const std::vector<std::string> names{"../../../up", folder_ / "absolute",  "a/b",   "a_b", "..",
                                       {"..\0", 3},   std::string(300, 'y'), kForeign};
  hold_out(names);
  const std::vector<std::string> data = names_in("data");
  succeeds(
      "train pnet --data data --out run --cache run-cache --steps 1 --set network.width=4 "
      "--set run.save_validation_masks=true --set run.data_gb=0");
  const std::vector<std::string> masks = names_in("run/val_preds/epoch_000");
  EXPECT_EQ(masks.size(), names.size());
  EXPECT_THAT(masks, testing::IsSupersetOf(
                         {std::string("a_b_pred.nii.gz"), std::string(kForeign) + "_pred.nii.gz"}));
  EXPECT_EQ(names_in("data"), data);
  EXPECT_THAT(visible_entries(folder_.path()),
              testing::ElementsAre(folder_ / "data", folder_ / "run", folder_ / "run-cache"));
}

TEST_F(Names, ThatNoFileCanHaveAreBadInput) {
  const std::string name(300, 'y');
  folder_.write("upstream.yaml", "BASE: " + name);
  fails(2, "check phtrans-fine -c upstream.yaml --data data", {name, "cannot be a path"});
  fs::create_symlink("loop", folder_ / "loop");
  fails(2, "check unet --data loop", {"loop: cannot be a path"});
}

TEST_F(Names, OfScansAreThoseOfTheirMasksInEveryFamilyAndFormat) {
  const Phantom scan = make_phantom(0, 9);
  std::vector<std::string> names{kMarkup + std::string(".nii")};
  for (const std::string ending : {".nii.gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd"})
    names.push_back(kForeign + ending);
  make_folder(folder_ / kForeign);
  for (const std::string& name : names)
    write_image(folder_ / kForeign / name, scan.header, scan.image);
  for (const std::string model : {"run", "rnet", "phtrans"}) {
    const std::string out = model + " ü.1";
    const Outcome outcome = Process(folder_.path(), {"predict", test_files() / "format-1" / model,
                                                     kForeign, "--out", out})
                                .finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    for (const std::string& name : names)
      EXPECT_EQ(read_volume(folder_ / out / name).geometry().size, scan.header.geometry.size);
  }
}

TEST_F(Names, OfPhotographsStayTextAndTheirPointsStayInTheOutputFolder) {
  Json coco;
  for (const std::string stem : {kMarkup, kForeign}) {
    const DrawnFace face(0);
    folder_.write("photos/" + stem + ".png", png_of(face.picture));
    Json keypoints;
    for (const auto& [x, y] : face.points) {
      for (const float value : {x, y, 1.F}) keypoints.push_back(value);
    }
    coco["images"].push_back({{"id", stem}, {"file_name", "../photos/" + stem + ".png"}});
    coco["annotations"].push_back({{"image_id", stem}, {"keypoints", keypoints}});
  }
  folder_.write("faces/all.json", coco.dump());
  succeeds(
      "train star-tiny --data faces --out run --steps 1 --set data.hold_out=0 "
      "--set network.size=32 --set network.levels=2");
  expect_only_text_in("run");
  EXPECT_THAT(json_of("evaluate run --data faces --split all").at("cases").dump(),
              mentions({"<x-tag a=\\\"1\\\"", kForeign}));

  succeeds("predict run photos --faces faces --out out/points");
  EXPECT_EQ(names_in("photos").size(), 2);
  EXPECT_EQ(masks_in("out").size(), 1 + 2 * 3);
  for (const std::string stem : {kMarkup, kForeign}) {
    const std::string image = Json::parse(file("out/points/" + stem + ".json")).at("image");
    EXPECT_EQ(fs::path(image).stem(), stem);
    EXPECT_THAT(file("out/points/" + stem + ".pts"), mentions({"n_points: 5"}));
  }
}

}  // namespace
}  // namespace ingot::test
