#include "io/image/photograph.h"
#include "models/diffusion/family.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/artworks.h"
#include "tests/support/oracle.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

class DiffusionCommands : public Commands {
 protected:
  DiffusionCommands() {
    fs::create_directory_symlink(test_files() / "format-1/artworks", folder_ / "art");
    fs::create_directory_symlink(test_files() / "format-1/diffusion", folder_ / "old");
  }

  static std::string colouring(const std::string& more) {
    return fmt::format("train {} {}", kTiniestDiffusion, more);
  }
  NamedTensors weights_in(const std::string& run) const {
    return read_model(folder_ / run / "model.safetensors").weights;
  }
  // Of one step of plain SGD.
  std::vector<double> update_of(const std::string& run, const std::string& more,
                                const Process::Options& options = {}) const {
    succeeds(
        fmt::format("train anime-diffusion --pretrained old --data art --steps 1 --out {} --set "
                    "optimizer.method=sgd --set schedule.warmup=0 --set optimizer.weight_decay=0 "
                    "--set prediction.steps=1 {}",
                    run, more),
        options);
    const NamedTensors before = weights_in("old");
    std::vector<double> update;
    for (const auto& [name, tensor] : weights_in(run)) {
      std::ranges::transform(as_doubles(tensor), as_doubles(before.at(name)),
                             std::back_inserter(update), std::minus<>());
    }
    return update;
  }
  Picture picture_in(const std::string& name) const {
    return read_photograph(folder_ / name).picture;
  }
};

TEST_F(DiffusionCommands, TheStoredRunStillColoursAndResumes) {
  succeeds("predict old art/condition/1.png --out new");
  EXPECT_GT(diffusion::psnr(picture_in("new/1.png"),
                            read_photograph(test_files() / "format-1/diffusion_1.png").picture),
            45);
  fs::copy(test_files() / "format-1/diffusion", folder_ / "run");
  EXPECT_THAT(succeeds("train anime-diffusion-tiny --data art --out run --resume --steps 1502").err,
              testing::HasSubstr("resuming from step 1500"));
  EXPECT_THAT(file("run/report.html"), mentions({"Coloured", "Reference", "SSIM"}));
}

TEST_F(DiffusionCommands, ARunWhoseJpegsStbDecodedResumesOnThemAndOnNoOthers) {
  fs::copy(test_files() / "format-2/jpeg", folder_ / "jpeg", fs::copy_options::recursive);
  const std::string resume = "train anime-diffusion-tiny --data jpeg/data --out jpeg/run --resume";
  const std::string original = file("jpeg/data/0.jpg");
  folder_.write("jpeg/data/0.jpg", file("jpeg/data/1.jpg"));
  fails(2, resume + " --steps 3", {"trained on other data"});
  folder_.write("jpeg/data/0.jpg", original);
  EXPECT_THAT(succeeds(resume + " --steps 3").err, mentions({"resuming from step 2"}));
  EXPECT_THAT(succeeds(resume + " --steps 4").err, mentions({"resuming from step 3"}));
}

TEST_F(DiffusionCommands, LinesAreDrawnFromALargePictureAsFromASmallOne) {
  const Picture small = drawn_artwork(1, false, 64, 64);
  Picture large{256, 256};
  for (int i = 0; i < 256 * 256; ++i)
    large.pixels.push_back(small.pixels[i / 1024 * 64 + i % 256 / 4]);
  for (const auto& [name, picture] : {std::pair{"small", small}, {"large", large}}) {
    folder_.write(fmt::format("{}/a.png", name), to_png(picture));
    succeeds(
        fmt::format("train anime-diffusion-tiny --pretrained old --set network.size=16 --steps 2 "
                    "--set batch_size=1 --set prediction.steps=1 --data {0} --out run_{0}",
                    name));
  }
  EXPECT_EQ(weights_in("run_large"), weights_in("run_small"));
}

TEST_F(DiffusionCommands, TheColoursFollowTheReferenceAndNotTheBatch) {
  succeeds("predict old art --out all --set prediction.batch_size=3");
  succeeds("predict old art/condition/4.png --reference art/reference --out alone");
  EXPECT_GT(diffusion::psnr(picture_in("all/4.png"), picture_in("alone/4.png")), 45);

  succeeds("predict old art/condition/4.png --reference art/reference/6.png --out other");
  const auto ground = [&](const std::string& name, int index) {
    Picture flat = picture_in(name);
    std::ranges::fill(flat.pixels, class_colour(index + 3));
    return diffusion::psnr(picture_in(name), flat);
  };
  EXPECT_GT(ground("alone/4.png", 4), ground("alone/4.png", 6) + 2);
  EXPECT_GT(ground("other/4.png", 6), ground("other/4.png", 4) + 2);

  succeeds(
      "predict old art/condition/4.png --out ddpm --set prediction.sampler=ddpm --set "
      "prediction.steps=20 --set prediction.size=24");
  EXPECT_EQ(picture_in("ddpm/4.png").width, 24);
  succeeds("predict old art/condition/4.png --out seeded --set prediction.seed=1");
  EXPECT_NE(file("seeded/4.png"), file("alone/4.png"));
}

TEST_F(DiffusionCommands, ABadDrawingDoesNotStopItsBatch) {
  folder_.write("in/a.png", file("art/condition/0.png").substr(0, 70));
  folder_.write("in/b.jpg", to_jpeg(drawn_artwork(1, true)));
  fails(2, "predict old in --reference art/reference/0.png --out new",
        {"a.png: failed", "b.jpg: wrote", "1 of 2"});
  EXPECT_TRUE(file("new/b.jpg").starts_with("\xFF\xD8"));
  fails(2, "predict old in/b.jpg --out newer", {"has no reference", "--reference"});
  fails(2, "predict old in/b.jpg --reference art/reference/0.png --out in --overwrite",
        {"among the inputs"});
  fails(2, "predict old in/b.jpg --reference art/reference/0.png --out new", {"already holds"});
  fails(2, "predict old/../star in --reference art --out new", {"is only for anime-diffusion"});
}

TEST_F(DiffusionCommands, RanksAndAccumulatedBatchesGiveOneDevicesUpdate) {
  const std::string finetuning =
      "--set stage=finetuning --set finetuning.steps=2 --set optimizer.learning_rate=1 --set "
      "dropout=0.1 ";
  const std::vector<double> alone = update_of("alone", finetuning + "--set batch_size=6");
  EXPECT_TRUE(close(
      update_of("ranks", finetuning + "--set batch_size=3 --set accumulate=2 --devices cpu,cpu"),
      alone, 1e-4));
  EXPECT_FALSE(
      close(update_of("fresh", finetuning + "--set batch_size=6 --set finetuning.start=noise"),
            alone, 0.1));
  const std::string pretraining = "--set batch_size=3 --set optimizer.learning_rate=0.01 ";
  const std::vector<double> first = update_of("first", pretraining);
  EXPECT_TRUE(close(update_of("second", pretraining + "--devices cpu,cpu"), first, 1e-4));
#if INGOT_HAS_NCCL
  EXPECT_TRUE(close(update_of("gpus", pretraining + "--devices 0,1 --set run.precision=float32",
                              {.emulated_gpus = true}),
                    first, 1e-4));
#endif
}

TEST_F(DiffusionCommands, ColourPicturesAloneTrainTheSameFromMemoryOrFromDisk) {
  const std::string line =
      colouring("--data art/reference --steps 9 --set data.hold_out=0.3 --out ");
  EXPECT_THAT(succeeds(line + "kept").err, mentions({"6 to train on, 2 held out", "XDoG"}));
  EXPECT_THAT(succeeds(line + "read --set run.data_gb=0 --set run.threads=3").err,
              testing::HasSubstr("6 of the 6 are read for each step"));
  EXPECT_TRUE(weights_in("kept") == weights_in("read"));
  const Json scores = json_of("evaluate kept --data art/reference --split val");
  EXPECT_EQ(scores.at("cases").size(), 2);
  EXPECT_NEAR(scores.at("psnr").get<double>(),
              log_of("kept").back().at("validation_psnr").get<double>(), 1e-4);
  folder_.write("other/0.png", to_png(drawn_artwork(99)));
  fails(2, "evaluate kept --data other --split val", {"lacks 2 of the 2 pictures"});
}

TEST_F(DiffusionCommands, AModelsFolderOfLinesServesOnlyItsOwnData) {
  succeeds(colouring("--data art/reference --set data.lines=art/condition --steps 1 --out run"));
  using testing::HasSubstr;
  EXPECT_THAT(succeeds("evaluate run --data art/reference/").err, testing::Not(HasSubstr("XDoG")));
  folder_.write("more/1.png", to_png(drawn_artwork(5)));
  EXPECT_THAT(succeeds("evaluate run --data more --split all").err, HasSubstr("XDoG"));
}

TEST_F(DiffusionCommands, SettingsThatCannotWorkAreRefused) {
  for (const auto& [setting, words] : std::vector<std::pair<std::string, std::string>>{
           {"network.size=100", "multiple of 8"},
           {"network.heads=3", "divisor of 64"},
           {"network.groups=5", "divisor of the width"},
           {"network.multipliers=[2,4]", "1 and up to"},
           {"noise.first_beta=0", "float32"},
           {"noise.steps=5", "leave something"},
           {"prediction.steps=1000", "1 to 999"},
           {"first_epoch=200", "0 to 199"}})
    fails(2, "check anime-diffusion --data art --set " + setting, {words});
  fails(2, "check anime-diffusion --data art --pretrained old --set network.width=32",
        {"must be 16, as in"});
  fails(2, "bench anime-diffusion --shape 1,3,64,64", {"8,7,256,256"});
}

}  // namespace
}  // namespace ingot::test
