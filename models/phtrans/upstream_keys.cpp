#include "models/phtrans/upstream_keys.h"

#include "engine/error.h"
#include "io/text.h"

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

// yacs reads text as Python does where it can.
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

UpstreamKeys::UpstreamKeys() : values_(upstream_defaults()) {}

void UpstreamKeys::read(const fs::path& file, int depth) {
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

void UpstreamKeys::set_pairs(const std::vector<std::string>& words) {
  if (words.size() % 2 != 0)
    refuse("--opts: {} has no value. Give keys and values in turn, and quote a list", words.back());
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string& text = words[i + 1];
    set(words[i], parse_number(text) ? parse_yaml(text, "--opts") : python_literals(text, "--opts"),
        "--opts");
  }
}

void UpstreamKeys::set(const std::string& key, const Json& value, const std::string& source) {
  values_.override_with(Json::object({{key, value}}), source);
}

bool UpstreamKeys::given(const std::string& key) const {
  return values_[key].source.starts_with("--");
}

}  // namespace ingot::phtrans
