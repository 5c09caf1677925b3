#include "engine/ops/detection/frames.h"
#include "launcher/cli/settings.h"
#include "models/monouni/detector.h"
#include "models/monouni/scores.h"
#include "models/monouni/training.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using monouni::Purpose;
using monouni::Term;

Settings monouni_settings(const std::vector<std::string>& assignments = {},
                          const fs::path& config = {}) {
  Arguments arguments;
  arguments.recipe = config.empty() ? "monouni" : config.string();
  arguments.assignments = assignments;
  arguments = with_configuration(arguments);
  return settings_of(arguments);
}

fs::path stored_roads() { return test_files() / "format-1/roads"; }

monouni::Dataset frames_in(const fs::path& data, Purpose purpose = Purpose::training,
                           const std::vector<std::string>& assignments = {}) {
  const Settings settings = monouni_settings(assignments);
  return {data, settings, monouni::Classes(settings), purpose};
}

template <class Record>
std::vector<Record> records_of(const Variable& variable) {
  std::vector<Record> all(variable.type().bytes() / sizeof(Record));
  variable.download_at(0, std::as_writable_bytes(std::span(all)));
  return all;
}

// One frame's targets, as training makes them, with no augmentation.
struct FrameTargets {
  FrameTargets(const monouni::Frame& frame, Runtime& runtime)
      : batch(monouni::allocate_batch(1, options, runtime.dtype, [&](const TensorType& type) {
          return Variable(*runtime.device, type);
        })) {
    monouni::make_loader({&frame, 1}, options, {0, 1, 1}, batch, runtime)->load(0);
  }

  const monouni::TrainingConfig options{
      monouni_settings({"augmentation.mirror=0", "augmentation.crop=0", "augmentation.expand=0"})};
  const monouni::StoredBatch batch;
};

// Picks the heat map's peaks, and decodes heads that say just what the targets do.
std::vector<RoadObject> decoded_targets(const monouni::Frame& frame, Runtime& runtime) {
  using kernels::HeadChannels;
  const FrameTargets made(frame, runtime);
  const kernels::TargetParams params = made.options.target_params(1);
  const auto logit = [](float p) {
    return std::log(std::clamp(p, 1e-5F, 1 - 1e-5F) / (1 - std::clamp(p, 1e-5F, 1 - 1e-5F)));
  };
  HostTensor heat = made.batch.heat.download();
  for (float& value : heat.values<float>()) value = logit(value);
  Graph picking;
  const Variable peaks =
      picking.output(emit(ops::TopKPeaks{50}, picking.constant(heat, Layout::channels)));
  Program(picking, runtime).run();

  const auto slots = records_of<kernels::Slot>(made.batch.slots);
  const auto targets = records_of<kernels::SlotTarget>(made.batch.targets);
  const auto depth_targets = records_of<kernels::DepthTarget>(made.batch.depth_targets);
  HostTensor boxes(DType::f32, {50, 1, 1, 1, 4});
  HostTensor attributes(DType::f32, {50, 1, 1, 1, 39});
  HostTensor depths(DType::f32, {50, 1, 7, 7, 20});
  const auto detections = records_of<kernels::Slot>(peaks);
  for (size_t i = 0; i < detections.size(); ++i) {
    const size_t slot = std::ranges::find_if(slots,
                                             [&](auto& s) {
                                               return s.cell == detections[i].cell &&
                                                      s.class_id == detections[i].class_id;
                                             }) -
                        slots.begin();
    if (slot == slots.size()) continue;
    const kernels::SlotTarget& target = targets[slot];
    std::ranges::copy(target.box, &boxes.values<float>()[4 * i]);
    float* own = &attributes.values<float>()[39 * i];
    std::ranges::copy(target.attributes, own);
    own[HeadChannels::kHeading + int(target.heading)] = 1;
    own[HeadChannels::kResidual + int(target.heading)] = target.residual;
    for (size_t bin = 0; bin < 5; ++bin) {
      own[HeadChannels::kBins + 2 * bin + 1] = target.in_bin.at(bin);
      for (size_t point = 0; point < 49; ++point) {
        const auto [surface, inward, counts] = depth_targets[(slot * 49 + point) * 5 + bin];
        float* row = &depths.values<float>()[(i * 49 + point) * 20 + bin];
        row[0] = logit(surface), row[5] = inward, row[10] = row[15] = counts == 1 ? 0 : 10;
      }
    }
  }
  Graph graph;
  const auto given = [&](const HostTensor& tensor) {
    return graph.constant(tensor, Layout::channels);
  };
  const Variable objects = graph.output(
      emit(ops::DecodeObjects{{params.grid, params.bins}}, given(depths), given(attributes),
           given(boxes), graph.read(peaks), graph.read(made.batch.views), given(heat)));
  Program(graph, runtime).run();
  return monouni::objects_in(objects.download().values<float>(), 0.2F);
}

// Gives how many objects came back.
size_t expect_labels_back(const fs::path& data) {
  Runtime runtime{Target{Target::Kind::cpu, DType::f32}.open()};
  const monouni::Dataset dataset = frames_in(data);
  size_t count = 0;
  double worst_depth = 0;
  for (const monouni::Frame& frame : dataset.trained) {
    std::vector<RoadObject> wanted = frame.objects;
    std::erase_if(wanted, [](auto& o) {
      return o.box.height() < 24 || o.truncation > 0.5 || o.occlusion > 2;
    });
    const std::vector<RoadObject> detections = decoded_targets(frame, runtime);
    EXPECT_EQ(detections.size(), wanted.size()) << frame.files.name;
    for (const RoadObject& label : wanted) {
      SCOPED_TRACE(fmt::format("{} at {}", frame.files.name, label.box.left));
      const RoadObject own = std::ranges::max(
          detections, {}, [&](auto& o) { return overlap(monouni::Space::image, o, label); });
      EXPECT_EQ(own.class_id, label.class_id);
      EXPECT_GT(overlap(monouni::Space::image, own, label), 0.9999);
      EXPECT_EQ((std::array{own.height, own.width, own.length}),
                (std::array{label.height, label.width, label.length}));
      EXPECT_NEAR(kernels::wrap_angle(own.yaw - label.yaw), 0, 1e-4);
      // A target's row is a pixel's, and the head's is one of seven that span the box.
      const float allowed = frame.camera.up.z == 0 ? 1e-4F : 0.005F;
      for (const auto axis : {&Position::x, &Position::y, &Position::z})
        EXPECT_NEAR(own.foot.*axis, label.foot.*axis, allowed * label.foot.z);
      worst_depth = std::max<double>(worst_depth, std::abs(own.foot.z / label.foot.z - 1));
      ++count;
    }
  }
  fmt::print("{} objects came back, with a worst depth error of {:.2g}\n", count, worst_depth);
  return count;
}

TEST(MonouniTargets, DecodeToTheLabelsOfDrawnFrames) {
  EXPECT_EQ(expect_labels_back(stored_roads()), 12);
}

TEST(MonouniTargets, DecodeToTheLabelsOfRealFrames) {
  INGOT_REAL_DATA_OR_SKIP(data);
  EXPECT_EQ(expect_labels_back(data / "kitti"), 17);
  EXPECT_EQ(expect_labels_back(data / "rope3d"), 20);
}

TEST(MonouniTargets, DepthsFromTheBoxesAreThoseOfAStoredMap) {
  Runtime runtime{Target{Target::Kind::cpu, DType::f32}.open()};
  monouni::Frame frame = frames_in(stored_roads()).trained.at(3);
  const auto stored = as_doubles(FrameTargets(frame, runtime).batch.depth_targets.download());
  const Scratch folder;
  fs::copy(stored_roads(), folder.path(), fs::copy_options::recursive);
  fs::remove_all(folder / "box3d_depth_dense");
  frame = frames_in(folder.path()).trained.at(3);
  const auto made = as_doubles(FrameTargets(frame, runtime).batch.depth_targets.download());
  EXPECT_GT(std::ranges::count(stored, 1), 100);
  EXPECT_NE(stored, made);
  EXPECT_THAT(made, testing::Pointwise(testing::DoubleNear(1 / 500.0), stored));
}

TEST(MonouniDraws, CanvasesKeepThePrincipalPointInItsPlace) {
  const monouni::Dataset dataset = frames_in(stored_roads());
  const monouni::TrainingConfig options(monouni_settings());
  monouni::FrameSampler draws(dataset.trained, options, 3);
  EXPECT_EQ(options.trainer.batches_in(int(dataset.trained.size()), 3), 2);
  std::array<int, 3> changed{};
  std::vector<int> frames;
  for (int i = 0; i < 3000; ++i) {
    const auto [index, c] = draws.at(i / 3, i % 3);
    const monouni::Frame& frame = dataset.trained[index];
    frames.push_back(index);
    EXPECT_NEAR(frame.camera.cx + float(c.paste_left - c.crop_left), c.zoom * frame.camera.cx,
                1.01);
    EXPECT_NEAR(frame.camera.cy + float(c.paste_top - c.crop_top), c.zoom * frame.camera.cy, 1.01);
    EXPECT_NEAR(c.width, c.zoom * float(frame.width), 2.5);
    EXPECT_TRUE(c.zoom >= 0.66F && c.zoom <= 1.5F && c.crop_left + c.crop_width <= frame.width &&
                c.crop_top + c.crop_height <= frame.height && c.mirror_end <= frame.width);
    if (c.mirrors()) {
      EXPECT_NEAR((c.mirror_first + c.mirror_end - 1) / 2.0, frame.camera.cx, 0.5);
    }
    changed = {changed[0] + c.mirrors(), changed[1] + (c.crop_width < frame.width),
               changed[2] + (c.width > c.crop_width)};
  }
  for (const int count : changed) EXPECT_NEAR(count, 1500, 100);
  EXPECT_THAT(std::vector(&frames[6], &frames[10]), testing::UnorderedElementsAre(0, 1, 2, 3));
}

TEST(MonouniDraws, AFrameWithNoObjectsIsMostlyDrawnAgain) {
  std::vector<monouni::Frame> frames = frames_in(stored_roads()).trained;
  frames.resize(2);
  frames[1].objects.clear();
  monouni::FrameSampler draws(frames, monouni::TrainingConfig(monouni_settings()), 1);
  int empty = 0;
  for (int step = 0; step < 4000; ++step) empty += draws.at(step, 0).frame;
  EXPECT_NEAR(empty, 4000 * 0.15 / 0.65, 70);  // p = (0.3 + 0.7 p) / 2
}

class MonouniData : public testing::Test {
 protected:
  MonouniData() { fs::copy(stored_roads(), folder_.path(), fs::copy_options::recursive); }

  Scratch folder_;
};

TEST_F(MonouniData, EveryProblemIsReportedInOnePass) {
  fs::remove(folder_ / "calib/001.txt");
  fs::remove(folder_ / "denorm/004.txt");
  folder_.write("label_2/002.txt",
                contents_of(folder_ / "label_2/002.txt") + "car 0 0 1.5 10 20\n");
  folder_.write("calib/002.txt", "P2: 400 0 960 0 0 400 540 0 0 0 1\n");
  folder_.write("calib/005.txt", "P2: 400 0 960 0 0 400 540 0 0 0 1 0\n");
  folder_.write("image_2/000.png", contents_of(folder_ / "image_2/000.png").substr(0, 300));
  folder_.write("box3d_depth_dense/003.png", contents_of(folder_ / "box3d_depth_dense/000.png"));
  folder_.write("ImageSets/train.txt", "000\n001\n\n002.png\r\n003\n9\n");
  EXPECT_THAT(frames_in(folder_.path()).problems,
              testing::UnorderedElementsAre(
                  mentions({"train.txt, line 2", "calib/001.txt: is missing", "no calibration"}),
                  mentions({"val.txt, line 1", "denorm/004.txt: is missing"}),
                  mentions({"train.txt, line 6", "image_2/9.jpg or .png: is missing"}),
                  mentions({"label_2/002.txt, line 4: has 6 values"}),
                  mentions({"calib/002.txt, line 1: has 11 values"}),
                  mentions({"calib/005.txt", "outside the frame of 320x180"}),
                  mentions({"000.png", "cut short"}),
                  mentions({"003.png: is 320x180, and its image 335x191"})));
}

TEST_F(MonouniData, Rope3dHasOtherLabelsForScoring) {
  fs::rename(folder_ / "label_2", folder_ / "label_2_4cls_for_train");
  const std::string bus = "BUS 0 0 0 1 1 90 90 3 2 9 0 1 20 0\n";
  for (const char* name : {"000", "004", "005"})
    folder_.write(fmt::format("label_2_4cls_filter_with_roi_for_eval/{}.txt", name),
                  bus +
                      "DontCare -1 -1 -10 5 5 9 9 -1 -1 -1 -1000 -1000 -1000 -10\ncar 0 0 0 1 1 9 "
                      "9 0 0 0 0 0 0 0\ntram" +
                      bus.substr(3));
  const monouni::Dataset training = frames_in(folder_.path());
  EXPECT_EQ(training.trained.at(0).objects.size(), 3);
  ASSERT_EQ(training.scored.at(0).objects.size(), 1);
  EXPECT_EQ(training.scored[0].objects[0].class_id, 1);
  EXPECT_EQ(training.scored[0].unlabelled.size(), 1);
  std::vector<size_t> counts;
  for (const monouni::Frame& frame : frames_in(folder_.path(), Purpose::scoring_all).scored)
    counts.push_back(frame.objects.size());
  EXPECT_THAT(counts, testing::ElementsAre(1, 1, 1, 3, 3, 3));
}

TEST_F(MonouniData, KittiNeedsNoListsAndNoGroundAndMayBeNested) {
  fs::create_directories(folder_ / "kitti/Training");
  for (const char* part : {"image_2", "calib", "label_2"})
    fs::rename(folder_ / part, folder_ / "kitti/Training" / part);
  const monouni::Dataset dataset =
      frames_in(folder_.path(), Purpose::training, {"data.name=kitti"});
  EXPECT_EQ(dataset.trained.size(), 6);
  EXPECT_EQ(dataset.trained.at(0).camera.up.y, -1);
  EXPECT_THAT(refusal([&] { frames_in(folder_.path()); }), mentions({"neither image_2"}));
  fs::remove_all(folder_ / "kitti/Training/calib");
  EXPECT_THAT(refusal([&] { frames_in(folder_ / "kitti"); }), mentions({"calib: is missing"}));
}

TEST_F(MonouniData, MasksHideDetectionsAndSoDoTheTopRows) {
  Picture frame{320, 400, std::vector(size_t{320} * 400, Colour{255, 255, 255})};
  for (size_t i = 0; i < frame.pixels.size(); ++i) frame.pixels[i][1] -= uint8_t(i % 320 < 100);
  folder_.write("image_2/004.png", png_of(frame));
  folder_.write("ImageSets/val.txt", "004");
  const monouni::Dataset dataset = frames_in(folder_.path());
  const Settings settings = monouni_settings();
  const monouni::Classes classes(settings);
  std::vector<RoadObject> detections;
  for (const auto& [x, y] :
       {std::pair{100.F, 200.F}, {99.9F, 300}, {150, 199.9F}, {320, 300}, {150, 400}})
    detections.push_back({0, 0, 0, 0, {x - 8, y - 8, x + 8, y + 8}, 1, 1, 1, {}, 0});
  const auto kept = [&] {
    return monouni::Evaluator(dataset, classes, settings)
        .eval_frames({detections})[0]
        .detections.size();
  };
  EXPECT_EQ(kept(), 5);
  folder_.write("mask/401_mask.jpg", "");
  EXPECT_THAT(refusal(kept), mentions({"mask/400.0_mask.jpg: is missing"}));
  folder_.write("mask/400.0_mask.jpg", png_of(frame));
  EXPECT_EQ(kept(), 1);
}

TEST(MonouniWeights, RiseAsTheTermsThatTheyBuildOnSettle) {
  std::vector<monouni::Terms> history;
  const auto after = [&](double offset, double size, double size_3d) {
    history.push_back({9, offset, size, 9, size_3d, 9, 9});
    return monouni::hierarchical_weights(history, 25);
  };
  for (const double loss : {20, 16, 12, 10, 8, 7})
    EXPECT_EQ(after(loss, loss * loss, loss), (monouni::Terms{1, 1, 1, 0, 0, 0, 0}));
  const monouni::Terms sixth = after(6, 36, 6);
  const double offsets = 1 - (16 + 12 - 8 - 7) / (20 + 16 - 10 - 8.0);
  const double sizes = 1 - (256 + 144 - 64 - 49) / (400 + 256 - 100 - 64.0);
  for (const int term : {Term::kOffset3d, Term::kSize3d, Term::kHeading})
    EXPECT_DOUBLE_EQ(sixth.at(term), std::pow(1 / 20.0, 1 - offsets * sizes));
  EXPECT_DOUBLE_EQ(sixth[Term::kDepth], std::pow(1 / 20.0, 1 - offsets * sizes * offsets));

  // Terms that never moved give NaN, and two that fall ever faster would give a weight above 1.
  history.assign(6, {1, 1, 1, 1, 1, 1, 1});
  EXPECT_EQ(after(1, 1, 1), monouni::equal_weights());
  history.clear();
  for (const double loss : {100, 100, 100, 100, 99, 10}) after(loss, loss, 1);
  EXPECT_EQ(after(1, 1, 1)[Term::kHeading], 1);
}

OptimizerOptions optimizer_of(const Settings& settings, int64_t steps) {
  const monouni::TrainingConfig config(settings);
  RunPlan plan(config.trainer, 1, 1, steps);
  monouni::adjust_optimizer(plan, config);
  return plan.optimizer;
}

double rate_in_epoch(const Settings& settings, int epoch) {
  const Schedule schedule =
      optimizer_of(settings, int64_t{985} * settings["epochs"].integer(1, 999)).params.schedule;
  EXPECT_EQ(schedule.rate(int64_t{985} * epoch), schedule.rate(int64_t{985} * epoch + 984));
  return schedule.rate(int64_t{985} * epoch);
}

TEST(MonouniConfigurations, TheOfficialFileIsTheRecipe) {
  INGOT_REAL_DATA_OR_SKIP(data);
  const Settings recipe = monouni_settings();
  const Settings official = monouni_settings({}, data / "configs/monouni.yaml");
  std::vector<std::string> changed;
  std::ranges::copy_if(recipe.keys(), std::back_inserter(changed),
                       [&](auto& key) { return recipe[key].value != official[key].value; });
  EXPECT_THAT(changed,
              testing::ElementsAre("seed", "loss.classes", "schedule.milestones", "schedule.warmup",
                                   "metric.classes", "run.log_every", "run.snapshot_every"));
  for (int epoch = 0; epoch < 150; ++epoch)
    EXPECT_EQ(rate_in_epoch(official, epoch), rate_in_epoch(recipe, epoch));
}

TEST(MonouniConfigurations, TheRateIsUpstreams) {
  for (int epoch = 0; epoch < 150; ++epoch) {
    const double wanted =
        epoch < 5 ? 1e-5 + (1.25e-3 - 1e-5) * (1 - std::cos(std::numbers::pi * epoch / 5)) / 2
                  : 1.25e-3 * std::pow(0.1, (epoch >= 95) + (epoch >= 125));
    EXPECT_NEAR(rate_in_epoch(monouni_settings(), epoch), wanted, 1e-12) << epoch;
  }
}

TEST(MonouniConfigurations, MfastsKeysKeepTheirMeaning) {
  const Scratch folder;
  const auto mfast = [&](const std::string& more) {
    return monouni_settings(
        {},
        folder.write("My.Model.json",
                     R"({"model": "monouni", "backbone": "dla34", "end_epoch": 40)" + more + "}"));
  };
  const Settings plain = mfast("");
  EXPECT_EQ(plain["classes"].value.dump(),
            R"([["car","van"],["big_vehicle","bus","truck"],["pedestrian"],["cyclist"]])");
  EXPECT_EQ(plain["run.mfast_name"].text(), "my");
  EXPECT_EQ(plain["optimizer.method"].text(), "sgd");
  EXPECT_NEAR(rate_in_epoch(plain, 30),
              1e-5 + (0.0015 - 1e-5) * (1 + std::cos(std::numbers::pi * 30 / 300)) / 2, 1e-12);

  const Settings stepped = mfast(
      R"(, "batch_size": 48, "optimizer": {"Adam": {"beta1": 0.8, "beta2": 0.9, "weight_decay": 0.01}},
      "scheduler": {"steplr": {"epochs": [10, 30], "gamma": 0.5}}, "neck_freeze": true, "metric": [["mAP", "11point"]],
      "classes": ["cone", "car"], "num_classes": 2, "backbone_init_weight": "dla.safetensors")");
  for (const auto& [epoch, rate] : {std::pair{0, 0.009}, {9, 0.009}, {10, 0.0045}, {30, 0.00225}})
    EXPECT_NEAR(rate_in_epoch(stepped, epoch), rate, 1e-12);
  const OptimizerOptions update = optimizer_of(stepped, 1);
  EXPECT_TRUE(update.params.method == UpdateParams::Method::adam &&
              update.params.momentum == 0.8F && update.decay_biases);
  EXPECT_TRUE(update.frozen("feat_up.ida_0.up_1.weight") &&
              !update.frozen("backbone.level0.0.weight") && !update.frozen("heading.0.weight"));
  EXPECT_EQ(stepped["classes"].value.dump(), R"([["cone"],["car"]])");
  EXPECT_EQ(stepped["metric.coco_recalls"].text() + stepped["network.pretrained_part"].text(),
            "11pointbackbone");
  EXPECT_NEAR(rate_in_epoch(mfast(R"(, "scheduler": {"decaylr": {}, "gamma": 0.5})"), 39),
              0.0015 * std::pow(0.5, 39e-4), 1e-12);

  EXPECT_THAT(refusal([&] { mfast(R"(, "optimizer": {"rmsprop": {}})"); }),
              mentions({"My.Model.json", "sgd, adam"}));
  EXPECT_THAT(refusal([&] { mfast(R"(, "num_classes": 3)"); }),
              mentions({"num_classes", "must be 6"}));
  EXPECT_THAT(refusal([&] { mfast(R"(, "lr": 1)"); }),
              mentions({"\"lr\" is not a setting", "lr0"}));
}

TEST(MonouniConfigurations, TheOfficialBrokenModesAreRefused) {
  const Scratch folder;
  const auto fault = [&](const std::string& dataset, const std::string& model) {
    return refusal([&] {
      monouni_settings(
          {}, folder.write("a.yaml", fmt::format("dataset: {{root_dir: a, {}}}\nmodel: {{{}}}",
                                                 dataset, model)));
    });
  };
  EXPECT_THAT(fault("load_data_once: True", ""),
              mentions({"a.yaml", "load_data_once", "must be false"}));
  EXPECT_THAT(fault("crop_with_optical_center: False", ""), mentions({"must be true"}));
  EXPECT_THAT(fault("", "multi_bin: False"), mentions({"multi_bin"}));
  EXPECT_THAT(fault("interval_min: [0, 1]", "interval_min: [0, 2]"),
              mentions({"the same as dataset.interval_min"}));
}

}  // namespace
}  // namespace ingot::test
