// Translates upstream's configuration files and command-line flags into Ingot's settings.
#include <fmt/chrono.h>

#include "io/console.h"
#include "io/text.h"
#include "models/phtrans/family.h"
#include "models/run_files.h"

namespace ingot::phtrans {
namespace {

constexpr int kMaxParents = 8;

// Every key that upstream has. Those whose default Ingot has no use for are null.
Json upstream_defaults() {
  return parse_yaml(R"(
DIS: false
WORLD_SIZE: 1
SEED:
AMP:
EXPERIMENT_ID:
SAVE_DIR: save_pth
VAL_OUTPUT_PATH:
COARSE_MODEL_PATH:
FINE_MODEL_PATH:
WANDB: {COARSE_PROJECT, FINE_PROJECT, TAG: PHTrans, MODE}
DATASET:
  {WITH_VAL, TRAIN_UNLABELED_IMAGE_PATH, TRAIN_UNLABELED_MASK_PATH, TRAIN_IMAGE_PATH, TRAIN_MASK_PATH,
   VAL_IMAGE_PATH, EXTEND_SIZE, IS_NORMALIZATION_DIRECTION,
   COARSE: &data {PROPRECESS_PATH, PROPRECESS_UL_PATH, NUM_EACH_EPOCH, SIZE, LABEL_CLASSES}, FINE: *data,
   DA: {DO_2D_AUG, DO_ELASTIC, DO_SCALING, DO_ROTATION, RANDOM_CROP: false, DO_GAMMA, DO_MIRROR,
        DO_ADDITIVE_BRIGHTNESS}}
DATALOADER: {BATCH_SIZE, PIN_MEMORY, NUM_WORKERS}
MODEL:
  DEEP_SUPERVISION:
  COARSE: &model
    {TYPE: phtrans, BASE_NUM_FEATURES, NUM_ONLY_CONV_STAGE, NUM_CONV_PER_STAGE, FEAT_MAP_MUL_ON_DOWNSCALE,
     POOL_OP_KERNEL_SIZES, CONV_KERNEL_SIZES, DROPOUT_P, MAX_NUM_FEATURES, DEPTHS, NUM_HEADS, WINDOW_SIZE,
     MLP_RATIO, QKV_BIAS, QK_SCALE, DROP_RATE: 0, DROP_PATH_RATE}
  FINE: *model
TRAIN:
  {DO_BACKPROP, VAL_NUM_EPOCHS, SAVE_PERIOD, EPOCHS: 300, WEIGHT_DECAY, WARMUP_EPOCHS, BASE_LR: 5.0e-4,
   WARMUP_LR, MIN_LR, LR_SCHEDULER: {NAME: cosine, DECAY_EPOCHS: 30, DECAY_RATE},
   OPTIMIZER: {NAME, EPS, BETAS, MOMENTUM}}
VAL: {IS_POST_PROCESS, IS_WITH_DATALOADER}
)",
                    "upstream's keys");
}

// yacs evaluates a string as a Python literal where it can. This handles None, tuples and lists.
Json python_literals(Json tree, const std::string& source) {
  if (tree.is_structured()) {
    for (Json& part : tree) part = python_literals(std::move(part), source);
  }
  if (!tree.is_string()) return tree;
  std::string text = tree.get<std::string>();
  if (text == "None") return nullptr;
  const bool is_list = (text.starts_with('(') && text.ends_with(')')) ||
                       (text.starts_with('[') && text.ends_with(']'));
  if (!is_list) return tree;
  std::ranges::replace(text, '(', '[');
  std::ranges::replace(text, ')', ']');
  return parse_yaml(text, source);
}

// Upstream's yacs configuration: its defaults, overridden by a YAML file and that file's BASE
// parents, and then by --opts.
class UpstreamKeys {
 public:
  void read(const fs::path& file, int depth = 0) {
    if (depth > kMaxParents) refuse("{}: is among its own parents. Correct BASE", file.string());
    Json tree = read_document(file);
    if (tree.contains("BASE")) {
      const Json& base = tree["BASE"];
      for (const Json& parent : base.is_array() ? base : Json::array({base})) {
        if (!parent.is_string() && !parent.is_null())
          refuse("{}: BASE must list files", file.string());
        if (parent.is_null() || parent.get<std::string>().empty()) continue;
        const fs::path path = file.parent_path() / parent.get<std::string>();
        if (!fs::exists(path))
          refuse("{}: its BASE lists {}, which does not exist. Check the path", file.string(),
                 path.string());
        read(path, depth + 1);
      }
      tree.erase("BASE");
    }
    values_.override_with(python_literals(tree, file), "--cfg " + file.string());
  }

  // `words` alternates keys and values.
  void set_pairs(const std::vector<std::string>& words) {
    if (words.size() % 2 != 0)
      refuse("--opts: {} has no value. Give keys and values in turn, and quote a list",
             words.back());
    for (size_t i = 0; i < words.size(); i += 2) {
      const std::string& text = words[i + 1];
      set(words[i],
          parse_number(text) ? parse_yaml(text, "--opts") : python_literals(text, "--opts"),
          "--opts");
    }
  }

  void set(const std::string& key, const Json& value, const std::string& source) {
    values_.override_with(Json::object({{key, value}}), source);
  }

  bool given(const std::string& key) const { return values_[key].source.starts_with("--"); }

  const Settings& values() const { return values_; }

 private:
  Settings values_ = Settings(upstream_defaults());
};

struct SameKey {
  const char* upstream;  // with {} for COARSE or FINE
  const char* ours;
};

constexpr std::array<SameKey, 32> kSameKeys{{
    {"SEED", "seed"},
    {"DATASET.IS_NORMALIZATION_DIRECTION", "preprocessing.orient"},
    {"DATASET.{}.NUM_EACH_EPOCH", "samples_per_epoch"},
    {"DATASET.{}.SIZE", "network.size"},
    {"DATASET.FINE.LABEL_CLASSES", "data.classes"},
    {"DATASET.DA.DO_2D_AUG", "augmentation.by_slice"},
    {"DATALOADER.BATCH_SIZE", "batch_per_device"},
    {"MODEL.DEEP_SUPERVISION", "network.deep_supervision"},
    {"MODEL.{}.BASE_NUM_FEATURES", "network.features"},
    {"MODEL.{}.MAX_NUM_FEATURES", "network.most_features"},
    {"MODEL.{}.FEAT_MAP_MUL_ON_DOWNSCALE", "network.growth"},
    {"MODEL.{}.NUM_ONLY_CONV_STAGE", "network.convolution_only_stages"},
    {"MODEL.{}.NUM_CONV_PER_STAGE", "network.convolutions_per_stage"},
    {"MODEL.{}.POOL_OP_KERNEL_SIZES", "network.strides"},
    {"MODEL.{}.CONV_KERNEL_SIZES", "network.kernels"},
    {"MODEL.{}.DROPOUT_P", "network.channel_dropout"},
    {"MODEL.{}.DEPTHS", "network.depths"},
    {"MODEL.{}.NUM_HEADS", "network.heads"},
    {"MODEL.{}.WINDOW_SIZE", "network.window"},
    {"MODEL.{}.MLP_RATIO", "network.mlp_ratio"},
    {"MODEL.{}.DROP_RATE", "network.dropout"},
    {"MODEL.{}.DROP_PATH_RATE", "network.drop_path"},
    {"TRAIN.EPOCHS", "epochs"},
    {"TRAIN.WARMUP_EPOCHS", "schedule.warmup_epochs"},
    {"TRAIN.WARMUP_LR", "schedule.warmup_rate"},
    {"TRAIN.OPTIMIZER.NAME", "optimizer.method"},
    {"TRAIN.VAL_NUM_EPOCHS", "validate_every"},
    {"TRAIN.BASE_LR", "optimizer.learning_rate"},
    {"TRAIN.WEIGHT_DECAY", "optimizer.weight_decay"},
    {"TRAIN.OPTIMIZER.EPS", "optimizer.epsilon"},
    {"TRAIN.OPTIMIZER.BETAS", "optimizer.betas"},
    {"TRAIN.OPTIMIZER.MOMENTUM", "optimizer.momentum"},
}};

// A setting changes only if its upstream key was given, so that values from other files and flags
// survive.
class Translation {
 public:
  Translation(const UpstreamCall& call, bool fine) : call_(call), fine_(fine) {
    if (!call.config.empty()) keys_.read(call.config);
    if (call.flags.contains("--opts")) keys_.set_pairs(call.flags.at("--opts"));
    for (const auto& [flag, key] : {std::pair{"--batch-size", "DATALOADER.BATCH_SIZE"},
                                    {"--tag", "WANDB.TAG"},
                                    {"--wandb_mode", "WANDB.MODE"},
                                    {"--with_distributed", "DIS"},
                                    {"--world_size", "WORLD_SIZE"},
                                    {"--save_model_path", "FINE_MODEL_PATH"},
                                    {"--data_path", "DATASET.VAL_IMAGE_PATH"},
                                    {"--output_path", "VAL_OUTPUT_PATH"}}) {
      if (call.flags.contains(flag)) keys_.set(key, call.flags.at(flag).back(), flag);
    }
  }

  FlagEffects run() && {
    copy("DATASET.EXTEND_SIZE", "data.margin_mm");
    copy("VAL.IS_POST_PROCESS", "prediction.largest_components");
    if (call_.predicts) {
      predict();
    } else {
      for (const auto& [upstream, ours] : kSameKeys) copy(of_stage(upstream), ours);
      take_folders();
      take_devices();
      take_network();
      take_switches();
      take_schedule();
    }
    return std::move(effects_);
  }

 private:
  const Settings& values() const { return keys_.values(); }
  std::string of_stage(const char* key) const {
    return fmt::format(fmt::runtime(key), fine_ ? "FINE" : "COARSE");
  }
  void set(const std::string& cause, const char* key, const Json& value) {
    if (!keys_.given(cause)) return;
    effects_.settings.emplace_back(fmt::format("{} ({})", values()[cause].source, cause),
                                   Json::object({{key, value}}));
  }
  void copy(const std::string& upstream, const char* ours) {
    set(upstream, ours, values()[upstream].value);
  }
  void choose(const std::string& upstream, const char* ours, const Json& on, const Json& off) {
    if (keys_.given(upstream)) set(upstream, ours, values()[upstream].flag() ? on : off);
  }
  fs::path path(const std::string& key) const {
    const std::string text = values()[key].text();
    return text.empty() ? fs::path() : in_place_of_pytorch(text);
  }

  void predict() {
    effects_.model = path("FINE_MODEL_PATH");
    effects_.input = path("DATASET.VAL_IMAGE_PATH");
    effects_.out = path("VAL_OUTPUT_PATH");
    take_coarse_model();
    for (const auto& [upstream, ours] : kSameKeys) {
      for (const char* stage : {"COARSE", "FINE"}) {
        const std::string key = fmt::format(fmt::runtime(upstream), stage);
        if (values()[key].source == "--opts")
          refuse("--opts {}: is fixed by training, and the model has its own. Leave it out", key);
      }
    }
  }

  // One file serves all of upstream's commands, so it may name a model that is yet to be trained.
  void take_coarse_model() {
    const fs::path coarse = path("COARSE_MODEL_PATH");
    if (holds_model(coarse)) return set("COARSE_MODEL_PATH", "coarse.model", coarse);
    if (!coarse.empty())
      warn(fmt::format("COARSE_MODEL_PATH: {} holds no trained Ingot model, and is passed over",
                       coarse.string()));
  }

  void take_folders() {
    effects_.data = values()["DATASET.TRAIN_IMAGE_PATH"].text();
    if (const char* key = "DATASET.TRAIN_MASK_PATH";
        !call_.has_data || values()[key].source == "--opts")
      set(key, "data.labels", path(key));
    set("DATASET.TRAIN_UNLABELED_IMAGE_PATH", "data.pseudo_images",
        path("DATASET.TRAIN_UNLABELED_IMAGE_PATH"));
    set("DATASET.TRAIN_UNLABELED_MASK_PATH", "data.pseudo_labels",
        path("DATASET.TRAIN_UNLABELED_MASK_PATH"));
    if (fine_) take_coarse_model();

    const std::string tag = values()["WANDB.TAG"].text();
    if (tag.find('/') != std::string::npos) values()["WANDB.TAG"].reject("a name with no slash");
    effects_.out = fs::path(values()["SAVE_DIR"].text()) /
                   fmt::format("{}_{:%y%m%d_%H%M%S}", tag, fmt::localtime(std::time(nullptr)));
    if (std::ranges::any_of(std::array{"WANDB.MODE", "WANDB.COARSE_PROJECT", "WANDB.FINE_PROJECT"},
                            [&](const char* key) { return keys_.given(key); }))
      note(
          "Weights & Biases is not used. Logs go to TensorBoard's events and metrics.jsonl, in the "
          "run's folder");
  }

  void take_devices() {
    std::vector<int> devices(values()["WORLD_SIZE"].integer(1, 64));
    std::iota(devices.begin(), devices.end(), 0);
    if (values()["DIS"].flag()) {
      effects_.devices = fmt::format("{}", fmt::join(devices, ","));
    } else if (devices.size() > 1) {
      note("as upstream's, the world size has no effect without -wd");
    }
  }

  void take_network() {
    values()[of_stage("MODEL.{}.TYPE")].choice({"phtrans"});
    if (const std::string key = "DATASET.COARSE.LABEL_CLASSES";
        !fine_ && keys_.given(key) && values()[key].value != 2)
      values()[key].reject("2, since all organs are merged into one");
    const std::string scale = of_stage("MODEL.{}.QK_SCALE");
    set(scale, "network.qk_scale",
        values()[scale].value.is_null() ? "auto" : values()[scale].value);
    // Upstream passes the drop rate as the qkv_bias argument, so its weights have that bias only if
    // the rate is above 0.
    const std::string rate = of_stage("MODEL.{}.DROP_RATE");
    const bool biased = values()[rate].number(0, 0.99) > 0;
    set(rate, "network.qkv_bias", biased);
    if (const std::string key = of_stage("MODEL.{}.QKV_BIAS");
        keys_.given(key) && values()[key].flag() != biased)
      note("{} has no effect, here as upstream. To change that bias, use --set network.qkv_bias",
           key);
  }

  void take_switches() {
    if (values()["DATASET.DA.RANDOM_CROP"].flag())
      values()["DATASET.DA.RANDOM_CROP"].reject("false, since each sample is its whole crop");
    choose("AMP", "run.precision", "auto", "float32");
    choose("DATASET.WITH_VAL", "fold", 0, "all");
    choose("DATASET.DA.DO_2D_AUG", "augmentation.elastic_strength", 200, 900);
    choose("DATASET.DA.DO_2D_AUG", "augmentation.rotation_degrees", 180, 30);
    choose("DATASET.DA.DO_ELASTIC", "augmentation.elastic", 0.2, 0);
    choose("DATASET.DA.DO_ROTATION", "augmentation.rotation", 0.2, 0);
    choose("DATASET.DA.DO_SCALING", "augmentation.scale", 0.2, 0);
    choose("DATASET.DA.DO_GAMMA", "augmentation.gamma", 0.3, 0);
    choose("DATASET.DA.DO_ADDITIVE_BRIGHTNESS", "augmentation.offset", 0.15, 0);
    choose("DATASET.DA.DO_MIRROR", "augmentation.mirror", 0.5, 0);
    choose("TRAIN.DO_BACKPROP", "optimizer.clip_norm", 12, 0);
  }

  void take_schedule() {
    const std::string name = "TRAIN.LR_SCHEDULER.NAME";
    const int curve = values()[name].choice({"cosine", "linear", "step"});
    set(name, "schedule.curve", std::array{"cosine", "polynomial", "steps"}[curve]);
    set(name, "schedule.counts_warmup", curve != 1);
    if (curve == 0) return copy("TRAIN.MIN_LR", "schedule.final_rate");
    set(name, "schedule.final_rate",
        curve == 1 ? values()["TRAIN.BASE_LR"].number(0, 1e6) / 100 : 0);
    if (curve == 1) return;
    set(name, "schedule.period",
        values()["TRAIN.LR_SCHEDULER.DECAY_EPOCHS"].number(0, 1e6) /
            values()["TRAIN.EPOCHS"].number(1, 1e6));
    copy("TRAIN.LR_SCHEDULER.DECAY_RATE", "schedule.factor");
  }

  const UpstreamCall& call_;
  bool fine_;
  UpstreamKeys keys_;
  FlagEffects effects_;
};

}  // namespace

bool is_upstream_tree(const Json& tree) {
  const Json known = upstream_defaults();
  if (!tree.is_object()) return false;
  for (const auto& [key, value] : tree.items()) {
    const std::string section = key.substr(0, key.find('.'));
    if (section == "BASE" || (section != "SEED" && known.contains(section))) return true;
  }
  return false;
}

std::vector<UpstreamFlag> phtrans_flags() {
  using enum UpstreamFlag::Takes;
  using enum UpstreamFlag::For;
  return {{"--opts", "Upstream's keys and their values, in turn", {}, words, both},
          {"--tag", "Without --out, the run's folder is named after this, under SAVE_DIR"},
          {"--batch-size", "Sets batch_per_device", "-bs"},
          {"--with_distributed", "Trains on the first --world_size GPUs", "-wd", nothing},
          {"--world_size", "How many those are", "-ws"},
          {"--wandb_mode", "Has no effect: logs go to TensorBoard", "-wm"},
          {"--save_model_path", "As MODEL", "-smp", word, prediction},
          {"--data_path", "As INPUT", "-dp", word, prediction},
          {"--output_path", "As --out", "-op", word, prediction}};
}

FlagEffects effects_of(const UpstreamCall& call, bool fine) {
  return Translation(call, fine).run();
}

}  // namespace ingot::phtrans
