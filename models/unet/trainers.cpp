// nnU-Net's stock variants of its trainer, as settings.
#include <regex>

#include "io/text.h"
#include "models/unet/family.h"

namespace ingot::unet {
namespace {

constexpr int kStepsInEpoch = 250;

// The keys are what follows "nnUNetTrainer" in a class's name. The length is handled apart.
constexpr const char* kVariants = R"(
"": {}
NoMirroring: {augmentation.mirror_axes: []}
onlyMirror01: {augmentation.mirror_axes: [0, 1]}
NoDA:
  augmentation: {rotation: 0, scale: 0, noise: 0, blur: 0, gain: 0, contrast: 0, low_resolution: 0,
                 inverted_gamma: 0, gamma: 0, morphology: 0, component_removal: 0, mirror_axes: []}
NoDeepSupervision: {loss.deep_supervision: false}
CELoss: {loss.dice: 0}
DiceLoss: {loss.cross_entropy: 0}
DiceCELoss_noSmooth: {loss.smooth: 0}
DiceTopK10Loss: {loss.top_k: 0.1}
Topk10Loss: {loss: {dice: 0, top_k: 0.1}}
Topk10LossLS01: {loss: {dice: 0, top_k: 0.1, label_smoothing: 0.1}}
CosAnneal: {schedule.curve: cosine}
warmup: {schedule: {warmup: 0.05, levels: 950}}
VanillaAdam: {optimizer.method: adam}
VanillaAdam1en3: {optimizer: {method: adam, learning_rate: 0.001}}
VanillaAdam3en4: {optimizer: {method: adam, learning_rate: 0.0003}}
BS8: {batch_size: 8}
)";

// A part of a stock trainer's name, and why Ingot does not have it.
constexpr std::array<std::pair<const char*, const char*>, 9> kRefusedTrainers{{
    {"trainerbn", "builds its own network, with batch norm"},
    {"primus", "builds its own network, a transformer"},
    {"da5", "has its own augmentation, which is not just settings"},
    {"dasegord0", "has its own augmentation, which is not just settings"},
    {"nodummy2d", "has its own augmentation, which is not just settings"},
    {"probabilistic", "has its own sampling. The nearest setting is augmentation.foreground_share"},
    {"adan", "uses the optimizer Adan, which Ingot lacks"},
    {"traineradam",
     "uses AMSGrad, which Ingot lacks. The nearest setting is optimizer.method=adamw"},
    {"benchmark", "only measures speed, as `ingot bench` does"},
}};

}  // namespace

Json settings_of_trainer(const std::string& name) {
  static const std::regex length(R"(_(\d{1,6})ep(ochs?)?)", std::regex::icase);
  std::smatch epochs;
  const bool has_length = std::regex_search(name, epochs, length);
  const std::string rest = has_length ? epochs.prefix().str() + epochs.suffix().str() : name;
  const Json variants = parse_yaml(kVariants, "the trainers");
  for (const auto& [variant, changes] : variants.items()) {
    if (!same_name(rest, "nnUNetTrainer" + variant)) continue;
    Json settings = changes;
    if (has_length) {
      settings["steps"] = std::stoi(epochs[1]) * kStepsInEpoch;
      if (variant != "warmup") settings["schedule.levels"] = std::stoi(epochs[1]);
    }
    return settings;
  }
  for (const auto& [part, cause] : kRefusedTrainers) {
    if (lowercase(name).find(part) != std::string::npos) refuse("--trainer: {} {}", name, cause);
  }
  refuse(
      "--trainer: {} is not one of nnU-Net's own, and may build its own network. If it only "
      "changes settings, give those with --set. docs/nnunet.md lists the trainers",
      name);
}

}  // namespace ingot::unet
