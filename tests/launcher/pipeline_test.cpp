#include <csignal>

#include "io/tensors/safetensors.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/artworks.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kThreeTasks = R"(
variables:
  out: run
  steps: 150
tasks:
  - name: first
    train: anime-diffusion-tiny
    data: art
    out: ${out}/first
    steps: 4
    devices: [cpu, cpu]
    set: {network: {size: 12, width: 8, multipliers: [1, 2]}, prediction.steps: 2}
  - name: second
    train: anime-diffusion-finetune
    pretrained: ${first}
    data: art
    out: ${out}/second
    steps: ${steps}
    set: {finetuning.steps: 2, accumulate: 2, prediction.steps: 2, run.checkpoint_seconds: 0}
  - predict:
      - ${second}
      - art
    out: ${out}/pictures
  - name: scores
    evaluate: ${second}
    data: art
    json: true
)";

class Pipelines : public Commands {
 protected:
  Pipelines() {
    write_artworks(folder_, "art", 4);
    folder_.write("tasks.yaml", kThreeTasks);
  }

  void edit(const std::string& from, const std::string& to) const {
    std::string text = file("tasks.yaml");
    folder_.write("tasks.yaml", text.replace(text.find(from), from.size(), to));
  }
  NamedTensors weights_at(const std::string& name) const {
    return read_model(folder_ / name).weights;
  }
};

TEST_F(Pipelines, OneKilledInItsSecondTaskEndsWithTheSameBits) {
  const Outcome unbroken = succeeds("run tasks.yaml --set out=unbroken");
  {
    const Process run(folder_.path(), words("run -c tasks.yaml"));
    run.wait_until([&] { return fs::exists(folder_ / "run/second/last.safetensors"); });
    run.signal(SIGKILL);
  }
  ASSERT_FALSE(fs::exists(folder_ / "run/second/report.html"));
  EXPECT_THAT(succeeds("run tasks.yaml --dry-run").out,
              mentions({"1. first: finished", "2. second: to run again, or go on, after first",
                        "3. 3: to run, after second"}));
  const Outcome again = succeeds("run tasks.yaml");
  EXPECT_THAT(again.err, mentions({"first: is finished, and skipped", "resuming from step"}));
  EXPECT_TRUE(weights_at("run/second/model.safetensors") ==
              weights_at("unbroken/second/model.safetensors"));
  EXPECT_EQ(log_of("run/second"), log_of("unbroken/second"));
  EXPECT_EQ(file("run/pictures/3.png"), file("unbroken/pictures/3.png"));
  EXPECT_EQ(again.out, unbroken.out);

  const Outcome idle = succeeds("run tasks.yaml --devices cpu");
  EXPECT_THAT(idle.err, Not(HasSubstr("device:")));
  EXPECT_EQ(idle.out, unbroken.out);
}

TEST_F(Pipelines, AChangeRunsAgainWhatDependsOnIt) {
  succeeds("run tasks.yaml --set steps=1");
  const std::string before = file("run/pictures/0.png");
  EXPECT_THAT(succeeds("run tasks.yaml --set steps=6").err,
              mentions({"first: is finished", "resuming from step 1 of 6", "3: predict",
                        "scores: evaluate"}));
  EXPECT_NE(file("run/pictures/0.png"), before);

  fs::remove_all(folder_ / "run/pictures");
  EXPECT_THAT(succeeds("run tasks.yaml --set steps=6").err,
              mentions({"3: predict", "scores: is finished"}));
  fs::remove(folder_ / "run/pictures/2.png");
  EXPECT_THAT(succeeds("run tasks.yaml --set steps=6").err, HasSubstr("2.png: wrote"));

  edit("prediction.steps: 2}", "prediction.steps: 2, run.log_every: 5}");
  EXPECT_THAT(succeeds("run tasks.yaml --set steps=6").err,
              mentions({"first: train", "second: is finished"}));
  const std::string first = file("run/first/model.safetensors");
  edit("steps: 4", "steps: 5");
  fails(2, "run tasks.yaml --set steps=6", {"task second", "about to change"});
  edit("steps: 5", "steps: 4");
  edit("accumulate: 2, ", "");
  fails(2, "run tasks.yaml --set steps=6 --dry-run", {"task second", "accumulate from 2 to 1"});
  EXPECT_EQ(file("run/first/model.safetensors"), first);

  edit("finetuning.steps: 2,", "finetuning.steps: 2, accumulate: 2,");
  succeeds("train anime-diffusion-tiny --data art --out run/first --resume --steps 5");
  edit("steps: 4", "steps: 5");
  fails(2, "run tasks.yaml --set steps=6", {"task second", "a model that has changed since"});
}

TEST_F(Pipelines, OnlyATasksOwnFilesAreReplaced) {
  fs::create_directory_symlink(test_files() / "format-1/diffusion", folder_ / "model");
  const std::string task =
      "- {predict: [model, art/condition], out: 007, set: {prediction.steps: 1}}";
  folder_.write("tasks.yaml", task);
  succeeds("run tasks.yaml");
  fs::remove(folder_ / "art/condition/3.png");
  succeeds("run tasks.yaml");
  EXPECT_THAT(names_in("007"), testing::ElementsAre(".ingot-task.json", "0.png", "1.png", "2.png"));

  folder_.write("007/1.png", "corrected");
  EXPECT_THAT(succeeds("run tasks.yaml").err, HasSubstr("is finished"));
  folder_.write("art/reference/0.png", to_png(drawn_artwork(6)));
  fails(2, "run tasks.yaml", {"did not write, or that have changed since: 1.png."});
  fs::remove(folder_ / "007/1.png");
  folder_.write("other.yaml", task);
  fails(2, "run other.yaml", {"did not write", "0.png"});
  edit("out:", "overwrite: yes, out:");
  folder_.write("007/notes.txt", "mine");
  succeeds("run tasks.yaml");
  EXPECT_EQ(file("007/notes.txt"), "mine");
}

TEST_F(Pipelines, EveryProblemIsReportedBeforeAnyWork) {
  folder_.write("mine/notes.txt", "");
  folder_.write("art/reference/lonely.png", to_png(drawn_artwork(9)));
  folder_.write("bad.yaml", R"(
- {name: good, train: unet-tiny, data: data, out: good}
- {name: a, fly: unet}
- {name: b, train: anime-diffusion, data: art, out: b}
- {name: c, predict: ["${later}", data], out: c}
- {name: d, train: unet, data: data, out: d, stepz: 3}
- {name: e, train: unet, data: data, out: mine, set: {optimizer.lr: 1}}
- {name: f, predict: ["${good}", nowhere], out: good/, set: {prediction.mirrors: 0}}
- {name: g, predict: ["${good}", nowhere], out: g, set: {seed: 3}}
- {name: h, evaluate: absent, data: data}
- {name: i, check: unet-tiny, data: data, devices: 7}
- {name: j, check: unet-tiny, data: data, enabled: false}
- {name: k, check: unet-tiny, data: nowhere, run: no}
- {name: l, train: unet-tiny, data: data, out: ~/l}
- {name: m, train: unet-tiny, data: data, out: mine/notes.txt/m}
- {name: later, train: pnet, data: data}
)");
  fails(2, "run bad.yaml",
        {"task a: has no command", "task b: art/reference/lonely.png: has no line drawing",
         "task c: ${later} is neither", "--stepz", "--enabled", "only a shell knows",
         "notes.txt: is a file", "mine: holds files that no pipeline wrote",
         "\"optimizer.lr\" is not a setting", "task f: task good writes to",
         "task g: nowhere: does not exist", "changes seed", "task h: absent", "task i: --devices 7",
         "task later: has no \"out\""});
  EXPECT_FALSE(fs::exists(folder_ / "good"));
  fails(2, "run tasks.yaml --set step=3", {"no such variable"});
  fails(2, "run data/dataset.json", {"is not a pipeline"});
  fails(2, "run", {"give one pipeline"});
}

struct FamilyCase {
  const char* name;
  const char* training;  // the keys of its task
  const char* data;      // among the tests' files
  const char* inputs;    // in that
  const char* damaged;   // likewise
};

class PipelinesOfEachFamily : public Pipelines, public testing::WithParamInterface<FamilyCase> {};

TEST_P(PipelinesOfEachFamily, WhatAModelWillScoreAndPredictIsCheckedBeforeItTrains) {
  const auto& [name, training, data, inputs, damaged] = GetParam();
  for (const char* copy : {"learned", "other"})
    fs::copy(test_files() / "format-1" / data, folder_ / copy, fs::copy_options::recursive);
  folder_.write("tasks.yaml", fmt::format(R"(
- {{name: model, data: learned, out: run, steps: 1, train: {}}}
- {{name: held-out, evaluate: run, data: learned, split: val}}
- {{name: scores, evaluate: run, data: other}}
- {{name: results, predict: [run, other/{}], out: results}}
)",
                                          training, inputs));
  succeeds("run tasks.yaml --dry-run");
  const std::string path = fmt::format("other/{}", damaged);
  folder_.write(path, file(path).substr(0, 40));
  const Outcome outcome = Process(folder_.path(), words("run tasks.yaml")).finish();
  EXPECT_EQ(outcome.status, 2);
  const size_t results = outcome.err.find("task results: ");
  ASSERT_NE(results, std::string::npos) << outcome.err;
  EXPECT_THAT(outcome.err.substr(0, results), mentions({"task scores: ", path}));
  EXPECT_THAT(outcome.err.substr(results), HasSubstr(path));
  EXPECT_FALSE(fs::exists(folder_ / "run"));
}

constexpr const char* kFirstScan = "imagesTr/phantom_00_0000.nii.gz";
INSTANTIATE_TEST_SUITE_P(
    , PipelinesOfEachFamily,
    testing::Values(FamilyCase{"unet", "unet-tiny", "data", "imagesTr", kFirstScan},
                    FamilyCase{"pnet", "pnet", "data", "imagesTr", kFirstScan},
                    FamilyCase{"phtrans", "phtrans-coarse, set: {fold: 0}", "data", "imagesTr",
                               kFirstScan},
                    FamilyCase{"star", "star-tiny", "faces", ".", "face_0.png"},
                    FamilyCase{"monouni", "monouni", "roads", "image_2", "image_2/001.png"},
                    FamilyCase{"diffusion", "anime-diffusion-tiny", "artworks", "condition",
                               "condition/1.png"}),
    [](const auto& one) { return one.param.name; });

TEST_F(Pipelines, AModelThatIsStillToComeIsCheckedAsItWillBe) {
  fs::copy(folder_ / "data", folder_ / "pairs", fs::copy_options::recursive);
  for (const fs::path& first : visible_entries(folder_ / "pairs/imagesTr")) {
    std::string second = first;
    fs::copy_file(first, second.replace(second.rfind("_0000"), 5, "_0001"));
  }
  Json described = read_document(folder_ / "pairs/dataset.json");
  described["channel_names"] = {{"0", "T2"}, {"1", "ADC"}};
  folder_.write("pairs/dataset.json", described.dump());

  // R-Net takes its channel from its P-Net, and fine-tuning its network from the first model.
  folder_.write("tasks.yaml", R"(
- {train: pnet, data: pairs, out: p, set: {data.channel: ADC}}
- {train: rnet, data: pairs, out: r, pnet: p}
- {train: anime-diffusion-tiny, data: art, out: d, set: {network: {size: 6, multipliers: [1, 2]}}}
- {train: anime-diffusion-finetune, data: art, out: e, pretrained: d, set: {network.size: 10}}
- {train: unet-tiny, data: pairs, out: u, set: {fold: all}}
)");
  succeeds("run tasks.yaml --dry-run");
  folder_.write("tasks.yaml", file("tasks.yaml") + R"(
- {name: a, predict: [u, data/imagesTs], out: a}
- {name: b, evaluate: u, data: pairs, split: val}
- {name: c, train: rnet, data: data, out: c, pnet: u}
- {name: f, train: anime-diffusion-finetune, data: art, out: f, pretrained: d, set: {network.blocks: 3}}
- {name: g, train: unet-tiny, data: data, out: g, pretrained: u}
- {name: h, train: phtrans-fine, data: data, out: h, coarse: p}
)");
  fails(2, "run tasks.yaml",
        {"has 1 channel, and needs 2", "its run held no cases out", "is not a model of pnet",
         "network.blocks", "is for 2 channels", "is not a model of phtrans-coarse"});
  EXPECT_FALSE(fs::exists(folder_ / "p"));
}

TEST_F(Pipelines, AValueStaysOneWord) {
  EXPECT_THAT(
      Process(folder_.path(), {"run", "tasks.yaml", "--dry-run", "--set", "out=it's ${x}; y"})
          .finish()
          .out,
      HasSubstr(R"(--out 'it'\''s ${x}; y/first' --steps 4 --devices cpu,cpu)"));
}

TEST_F(Pipelines, TheShippedOnesPassTheirChecksAndTheFoldsRun) {
  fs::create_directory_symlink(build_folder() / "data/pipelines", folder_ / "shipped");
  EXPECT_THAT(succeeds("run shipped/deepigeos.yaml --dry-run --set data=data").out,
              HasSubstr("refinement: to run, after proposal"));
  EXPECT_THAT(succeeds("run shipped/phtrans-self-training.yaml --dry-run --set labelled=data --set "
                       "unlabelled=data/imagesTs")
                  .out,
              HasSubstr("student: to run, after student-coarse, pseudo-labels"));
  EXPECT_THAT(succeeds("run shipped/anime-diffusion.yaml --dry-run --set data=art").out,
              HasSubstr("finetuning: to run, after pretraining"));
  fails(2, "run shipped/unet-folds.yaml", {"Pass --set data=VALUE"});
  EXPECT_THAT(
      succeeds("run shipped/unet-folds.yaml --set data=data --set recipe=unet-tiny --set steps=1")
          .out,
      HasSubstr("cases: 5"));
  EXPECT_TRUE(fs::exists(folder_ / "runs/unet/cross-validation/summary.json"));
  EXPECT_THAT(
      succeeds("run shipped/unet-folds.yaml --set data=data --set recipe=unet-tiny --set steps=1")
          .err,
      Not(HasSubstr("device:")));
}

// With upstream's own file, whose paths are changed.
class UpstreamPipelines : public Pipelines {
 protected:
  void SetUp() override {
    INGOT_REAL_DATA_OR_SKIP(real);
    tree_ = read_document(real / "configs/anime-diffusion.json");
    for (Json& entry : tree_["datas"])
      entry.update({{"reference_path", "art/reference/"}, {"condition_path", "art/condition/"}});
    task("train")["checkpoint_dir"] = "pt/";
    task("finetune")["checkpoint_dir"] = "ft/";
    task("test")["output_dir"] = "result/";
    tree_["logger"]["baselogger"]["logdir"] = "log/";
    model()["checkpoint"] = "";
  }

  Json& task(const std::string& kind) { return tree_["tasks"][kind + "_anime_diffusion"]; }
  Json& model() { return tree_["model"]["anime_diffusion"]; }
  void make_small() {
    model()["unet"].update({{"channel_base", 32}, {"channel_mult", {1}}, {"n_res_blocks", 1}});
    for (Json& entry : tree_["datas"]) entry.update({{"size", 8}, {"batch_size", 2}});
    task("train").update({{"run", true}, {"target_epoch", 4}, {"checkpoint_epoch", 2}});
  }
  void takes_weights(const std::string& kind, const std::string& checkpoint) {
    Json own = model();
    own["checkpoint"] = checkpoint;
    tree_["model"][kind] = own;
    task(kind)["model"] = kind;
  }
  std::string saved() const {
    return "run -c " + folder_.write("up.json", tree_.dump()).filename().string();
  }

  Json tree_;
};

TEST_F(UpstreamPipelines, PassADryRunAsShippedAndRefuseTheGui) {
  const Outcome outcome = succeeds(saved() + " --dry-run");
  EXPECT_THAT(outcome.out, mentions({"1. test_anime_diffusion: to run", "prediction.size=256"}));
  EXPECT_THAT(outcome.err, HasSubstr("random weights"));
  task("train")["run"] = task("finetune")["run"] = true;
  const Outcome all = succeeds(saved() + " --dry-run");
  EXPECT_THAT(all.out, testing::AllOf(HasSubstr("800 steps"), Not(HasSubstr(".eta="))));
  EXPECT_THAT(all.err, HasSubstr("finetune_anime_diffusion samples with an eta of 1"));
  EXPECT_FALSE(fs::exists(folder_ / "pt"));
  fails(2, saved() + " --set tasks.gui_anime_diffusion.run=true",
        {"task gui_anime_diffusion", "no GUI"});
  fails(2, "train up.json", {"ingot run"});
  folder_.write("ADF.pth", "");
  model()["checkpoint"] = "ADF.pth";
  fails(2, saved() + " --dry-run", {"convert.py"});
}

TEST_F(UpstreamPipelines, MadeSmallTheyTrainFinetuneAndTest) {
  make_small();
  task("finetune").update({{"run", true}, {"target_epoch", 1}, {"accumulate_step", 2}});
  takes_weights("finetune", "pt/trained.model.pth");
  takes_weights("test", "ft/ep_0.model.pth");
  succeeds(saved());
  EXPECT_THAT(names_in("pt"),
              testing::IsSupersetOf({"ep_1.model.safetensors", "ep_3.optim.safetensors",
                                     "trained.model.safetensors"}));
  EXPECT_THAT(names_in("result"), testing::ElementsAre(".ingot-task.json", "ret_0.png", "ret_1.png",
                                                       "ret_2.png", "ret_3.png"));
  EXPECT_THAT(file("log/rank0.log"), mentions({"4 to train on", "from the weights of"}));
  // One epoch of warm-up from min_lr, and then a cosine over three.
  const std::vector<Json> log = log_of("pt");
  EXPECT_NEAR(log.at(0).at("learning_rate").get<double>(), (1e-4 + 1e-8) / 2, 1e-10);
  EXPECT_NEAR(log.at(2).at("learning_rate").get<double>(), (1e-4 + 1e-8) / 2, 1e-10);

  // From a checkpoint, with its optimizer's state: in a new folder, and then in its own.
  task("finetune")["run"] = task("test")["run"] = false;
  takes_weights("train", "pt/ep_1.model.pth");
  task("train").update({{"start_epoch", 2}, {"checkpoint_dir", "later"}});
  succeeds(saved());
  EXPECT_TRUE(weights_at("later/trained.model.safetensors") ==
              weights_at("pt/trained.model.safetensors"));
  task("train").update({{"target_epoch", 5}, {"checkpoint_dir", "pt"}});
  EXPECT_THAT(succeeds(saved()).err, HasSubstr("resuming from step 8 of 10"));
}

TEST_F(UpstreamPipelines, WithoutACheckpointTheTestHasRandomWeights) {
  make_small();
  task("train")["run"] = false;
  tree_["logger"]["baselogger"]["logdir"] = "result";
  task("test")["logger"] = "baselogger";
  EXPECT_THAT(succeeds(saved()).err, mentions({"random weights", "ret_3.png"}));
}

TEST_F(UpstreamPipelines, AnUnknownTaskAMissingEntryAndUnpairedPicturesComeTogether) {
  make_small();
  task("finetune").update({{"run", true}, {"name", "FineTune"}});
  task("train")["optim"] = "Lion";
  takes_weights("test", "pt/ep_2.model.pth");
  folder_.write("art/condition/stray.png", to_png(drawn_artwork(9, true)));
  fails(2, saved(),
        {"\"FineTune\", but must be one of TrainAnimeDiffusion", "\"optim\" has no entry \"Lion\"",
         "stray.png: has no colour picture", "stray.png: has no reference",
         "no earlier task writes"});
  EXPECT_FALSE(fs::exists(folder_ / "pt") || fs::exists(folder_ / "log"));
}

}  // namespace
}  // namespace ingot::test
