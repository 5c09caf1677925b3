#include "io/text.h"
#include "models/monouni/family.h"
#include "models/run_files.h"

namespace ingot::monouni {
namespace {

constexpr int kWarmupEpochs = 5;

// Every key that upstream reads or ships. Those that Ingot has no use for are null.
constexpr const char* kOfficialKeys = R"(
random_seed: 414
dataset: {type: rope3d, root_dir: "", batch_size: 8, class_merging: null, use_dontcare: false,
          use_3d_center: false, load_data_once: false, crop_with_optical_center: true,
          writelist: auto, eval_cls: auto, random_flip: 0.5, random_crop: 0.5, scale: 0.66,
          shift: null, scale_expand: 1.5, interval_min: null, interval_max: null}
model: {type: monouni, backbone: dla34, neck: DLAUp, cls_num: 4, multi_bin: true,
        interval_min: null, interval_max: null}
optimizer: {type: adam, lr: 0.00125, weight_decay: 0.00001}
lr_scheduler: {warmup: true, decay_rate: 0.1, decay_list: [90, 120]}
trainer: {max_epoch: 150, eval_frequency: 10, save_frequency: 10, disp_frequency: 200, log_dir: "",
          out_dir: null, resume_model: ""}
tester: {threshold: 0.2, out_dir: "", resume_model: ""}
)";

// PHTrans's files have a model and a data set too, but none of these keys.
bool is_official(const Json& tree) {
  const Json* dataset = find_member(tree, "dataset");
  if (!dataset || !dataset->is_object()) return false;
  const Json* model = find_member(tree, "model");
  const Json* type = model ? find_member(*model, "type") : nullptr;
  return find_member(*dataset, "root_dir") || find_member(tree, "trainer") ||
         (type && same_name(type->dump(), "\"monouni\""));
}

Settings official_settings(const Json& tree, const std::string& source) {
  Settings given(parse_yaml(kOfficialKeys, source));
  given.override_with(tree, source);
  given["dataset.type"].choice({"rope3d", "kitti"});
  given["model.type"].choice({"monouni"});
  given["model.backbone"].choice({"dla34"});
  given["model.neck"].choice({"DLAUp"});
  if (given["model.cls_num"].value != 4)
    given["model.cls_num"].reject("4. For other classes, pass --set classes=[a,b]");
  for (const auto& [key, works] : {std::pair{"model.multi_bin", true},
                                   {"dataset.crop_with_optical_center", true},
                                   {"dataset.load_data_once", false},
                                   {"dataset.use_dontcare", false}}) {
    if (given[key].flag() != works)
      given[key].reject(fmt::format("{}, since Ingot does not have the other mode", works));
  }
  return given;
}

// Upstream gives the depth bins under both `dataset` and `model`, and the two must agree.
void add_bins(Json& settings, const Settings& given, const std::string& theirs, const char* ours) {
  for (const std::string& key : {"dataset." + theirs, "model." + theirs}) {
    if (given[key].value.is_null()) continue;
    const Json depths = given[key].numbers(0, 1e4);
    if (settings.contains(ours) && settings[ours] != depths)
      given[key].reject("the same as dataset." + theirs);
    settings[ours] = depths;
  }
}

// Upstream's scheduler starts to count once the warm-up is over.
Json official_schedule(const Settings& given, int64_t epochs) {
  const int warmup = given["lr_scheduler.warmup"].flag() ? kWarmupEpochs : 0;
  std::vector<double> milestones;
  for (const int epoch : given["lr_scheduler.decay_list"].integers(0, 1'000'000)) {
    if (epoch + warmup < epochs) milestones.push_back(double(epoch + warmup) / double(epochs));
  }
  return {{"milestones", milestones},
          {"factor", given["lr_scheduler.decay_rate"].number(0, 1)},
          {"levels", epochs},
          {"warmup", std::min(double(warmup) / double(epochs), 1.0)}};
}

Json scoring_settings(const Settings& given) {
  return {{"metric.classes", given["dataset.eval_cls"].value},
          {"prediction.threshold", given["tester.threshold"].number(0, 1)}};
}

}  // namespace

std::optional<Configuration> from_official(const Json& tree, const std::string& source) {
  if (!is_official(tree)) return std::nullopt;
  const Settings given = official_settings(tree, source);
  const int64_t epochs = given["trainer.max_epoch"].integer(1, 1'000'000);
  const double crop = given["dataset.random_crop"].number(0, 1);
  Json settings{{"recipe", "monouni"},
                {"seed", given["random_seed"].integer(0, INT32_MAX)},
                {"epochs", epochs},
                {"batch_per_device", given["dataset.batch_size"].integer(1, 4096)},
                {"validate_every", given["trainer.eval_frequency"].integer(1, 1'000'000)},
                {"loss.classes", given["dataset.writelist"].value},
                {"loss.centre", given["dataset.use_3d_center"].flag() ? "3d" : "2d"},
                {"optimizer",
                 {{"method", given["optimizer.type"].choice({"adam", "sgd"}) == 0 ? "adam" : "sgd"},
                  {"learning_rate", given["optimizer.lr"].number(0, 1e6)},
                  {"weight_decay", given["optimizer.weight_decay"].number(0, 1e3)}}},
                {"schedule", official_schedule(given, epochs)},
                {"augmentation",
                 {{"mirror", given["dataset.random_flip"].number(0, 1)},
                  {"crop", crop},
                  {"expand", crop},
                  {"smallest_crop", given["dataset.scale"].number(0.1, 1)},
                  {"largest_expansion", given["dataset.scale_expand"].number(1, 8)}}},
                {"run.log_every", given["trainer.disp_frequency"].integer(1, INT32_MAX)},
                {"run.snapshot_every", given["trainer.save_frequency"].integer(1, 1'000'000)}};
  settings.update(scoring_settings(given));
  add_bins(settings, given, "interval_min", "depth.nearest");
  add_bins(settings, given, "interval_max", "depth.farthest");
  if (const fs::path start = given["trainer.resume_model"].text(); !start.empty())
    settings.update({{"pretrained", in_place_of_pytorch(start)}, {"resume_pretrained", true}});
  return Configuration{settings, given["dataset.root_dir"].text(), given["trainer.log_dir"].text()};
}

FlagEffects testing_effects(const fs::path& config) {
  const Json tree = config.empty() ? Json() : read_document(config);
  if (!is_official(tree))
    refuse("-e: needs MonoUNI's own YAML file, after --config. Otherwise use `ingot evaluate`");
  const Settings given = official_settings(tree, config);
  if (given["tester.resume_model"].text().empty())
    given["tester.resume_model"].reject("the model to test");
  Json settings = scoring_settings(given);
  settings["data.scored"] = "val";
  return {.settings = {{config, settings}},
          .model = in_place_of_pytorch(given["tester.resume_model"].text()),
          .scored_out = given["tester.out_dir"].text(),
          .replaces_file = true};
}

}  // namespace ingot::monouni
