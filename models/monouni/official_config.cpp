#include "models/monouni/official_config.h"

#include "io/text.h"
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
  given.choice("dataset.type", {"rope3d", "kitti"});
  given.choice("model.type", {"monouni"});
  given.choice("model.backbone", {"dla34"});
  given.choice("model.neck", {"DLAUp"});
  if (given.raw("model.cls_num") != 4)
    given.reject("model.cls_num", "4. For other classes, pass --set classes=[a,b]");
  for (const auto& [key, works] : {std::pair{"model.multi_bin", true},
                                   {"dataset.crop_with_optical_center", true},
                                   {"dataset.load_data_once", false},
                                   {"dataset.use_dontcare", false}}) {
    if (given.flag(key) != works)
      given.reject(key, fmt::format("{}, since Ingot does not have the other mode", works));
  }
  return given;
}

// Upstream has each twice, and needs them equal.
void add_bins(Json& settings, const Settings& given, const std::string& theirs, const char* ours) {
  for (const std::string& key : {"dataset." + theirs, "model." + theirs}) {
    if (given.raw(key).is_null()) continue;
    const Json depths = given.numbers(key, 0, 1e4);
    if (settings.contains(ours) && settings[ours] != depths)
      given.reject(key, "the same as dataset." + theirs);
    settings[ours] = depths;
  }
}

// Upstream's scheduler starts to count once the warm-up is over.
Json official_schedule(const Settings& given, int64_t epochs) {
  const int warmup = given.flag("lr_scheduler.warmup") ? kWarmupEpochs : 0;
  std::vector<double> milestones;
  for (const int epoch : given.integers("lr_scheduler.decay_list", 0, 1'000'000)) {
    if (epoch + warmup < epochs) milestones.push_back(double(epoch + warmup) / double(epochs));
  }
  return {{"milestones", milestones},
          {"factor", given.number("lr_scheduler.decay_rate", 0, 1)},
          {"levels", epochs},
          {"warmup", std::min(double(warmup) / double(epochs), 1.0)}};
}

Json scoring_settings(const Settings& given) {
  return {{"metric.classes", given.raw("dataset.eval_cls")},
          {"prediction.threshold", given.number("tester.threshold", 0, 1)}};
}

}  // namespace

std::optional<Configuration> from_official(const Json& tree, const std::string& source) {
  if (!is_official(tree)) return std::nullopt;
  const Settings given = official_settings(tree, source);
  const int64_t epochs = given.integer("trainer.max_epoch", 1, 1'000'000);
  const double crop = given.number("dataset.random_crop", 0, 1);
  Json settings{{"recipe", "monouni"},
                {"seed", given.integer("random_seed", 0, INT32_MAX)},
                {"epochs", epochs},
                {"batch_per_device", given.integer("dataset.batch_size", 1, 4096)},
                {"validate_every", given.integer("trainer.eval_frequency", 1, 1'000'000)},
                {"loss.classes", given.raw("dataset.writelist")},
                {"loss.centre", given.flag("dataset.use_3d_center") ? "3d" : "2d"},
                {"optimizer",
                 {{"method", given.choice("optimizer.type", {"adam", "sgd"}) == 0 ? "adam" : "sgd"},
                  {"learning_rate", given.number("optimizer.lr", 0, 1e6)},
                  {"weight_decay", given.number("optimizer.weight_decay", 0, 1e3)}}},
                {"schedule", official_schedule(given, epochs)},
                {"augmentation",
                 {{"mirror", given.number("dataset.random_flip", 0, 1)},
                  {"crop", crop},
                  {"expand", crop},
                  {"smallest_crop", given.number("dataset.scale", 0.1, 1)},
                  {"largest_expansion", given.number("dataset.scale_expand", 1, 8)}}},
                {"run.log_every", given.integer("trainer.disp_frequency", 1, INT32_MAX)},
                {"run.snapshot_every", given.integer("trainer.save_frequency", 1, 1'000'000)}};
  settings.update(scoring_settings(given));
  add_bins(settings, given, "interval_min", "depth.nearest");
  add_bins(settings, given, "interval_max", "depth.farthest");
  if (const fs::path start = given.text("trainer.resume_model"); !start.empty())
    settings.update({{"pretrained", in_place_of_pytorch(start)}, {"resume_pretrained", true}});
  return Configuration{settings, given.text("dataset.root_dir"), given.text("trainer.log_dir")};
}

FlagEffects testing_effects(const fs::path& config) {
  const Json tree = config.empty() ? Json() : read_document(config);
  if (!is_official(tree))
    refuse("-e: needs MonoUNI's own YAML file, after --config. Otherwise use `ingot evaluate`");
  const Settings given = official_settings(tree, config);
  if (given.text("tester.resume_model").empty())
    given.reject("tester.resume_model", "the model to test");
  Json settings = scoring_settings(given);
  settings["data.scored"] = "val";
  return {.settings = {{config, settings}},
          .model = in_place_of_pytorch(given.text("tester.resume_model")),
          .scored_out = given.text("tester.out_dir"),
          .replaces_file = true};
}

}  // namespace ingot::monouni
