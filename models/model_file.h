// Model files and checkpoints: safetensors, with Ingot's metadata.
#pragma once

#include "engine/host_tensor.h"
#include "io/config/settings.h"

namespace ingot {

struct ModelFile {
  static constexpr int kFormatVersion = 3;

  NamedTensors weights;  // under upstream's names, in PyTorch's axis order
  Json description;      // the family's own: network, preprocessing and labels
  Json settings = {};    // the resolved recipe, without local paths
  Json provenance = {};  // the cases that it trained on: see Provenance

  // Only a checkpoint has these.
  NamedTensors training_tensors = {};
  Json training_state = {};

  fs::path source = {};                       // where it was read from
  std::vector<ModelFile> other_folds = {};    // of the same plan, whose logits are averaged
  std::vector<ModelFile> other_members = {};  // of an ensemble, each with its own folds
  fs::path opened_as = {};  // the file, the run or the folder of folds that holds this member

  std::vector<const ModelFile*> folds() const {
    std::vector<const ModelFile*> all{this};
    for (const ModelFile& other : other_folds) all.push_back(&other);
    return all;
  }
  std::vector<const ModelFile*> members() const {
    std::vector<const ModelFile*> all{this};
    for (const ModelFile& other : other_members) all.push_back(&other);
    return all;
  }
  void add_members(ModelFile other) {
    std::vector<ModelFile> rest = std::exchange(other.other_members, {});
    other_members.push_back(std::move(other));
    std::ranges::move(rest, std::back_inserter(other_members));
  }
};

// Model files get passed around, so this stands in their settings for each local path.
constexpr const char* kLocalPath = "<set in the run's config.yaml>";

// Models that a pipeline has yet to train, keyed by the setting that names each. They have no
// weights.
using PendingModels = std::map<std::string, ModelFile>;

void write_model(const fs::path& path, ModelFile model);
// Refuses a file that is damaged, from another program or from a newer Ingot.
ModelFile read_model(const fs::path& path);

// Whether the setting still has the value that the model's file gave it.
inline bool is_inherited(const Setting& setting, const ModelFile& model) {
  return setting.source == model.source.string();
}

// Returns settings with the keys of `usual` and the values in a model's description. Refuses a
// description that lacks any of the keys.
Settings described_settings(const Json& usual, const Json& description);

// Refuses a network output that holds NaN or infinity.
void check_finite(const HostTensor& result);

// Returns the format version in which a run began: the current one if `checkpoint` is null.
int first_format_version(const ModelFile* checkpoint);

// Runs `use`, and reports any refusal or JSON error as a fault in the model's file.
template <class Use>
auto with_model_context(const ModelFile& model, const Use& use) {
  try {
    return caused_by(InputError::Cause::model, [&] { return with_context(model.source, use); });
  } catch (const Json::exception& error) {
    refuse(InputError::Cause::model, "{}: its description is damaged: {}. Restore it from a copy",
           model.source.string(), error.what());
  }
}

// Parses the model's description into a family's own type.
template <class Description>
Description read_description(const ModelFile& model) {
  return with_model_context(model, [&] { return Description::from_json(model.description); });
}

// PyTorch's batch norms count their batches, and a state_dict must hold those counts.
constexpr std::string_view kBatchCounter = "num_batches_tracked";
NamedTensors with_batch_counters(NamedTensors weights, int64_t steps);
NamedTensors without_batch_counters(NamedTensors weights);

}  // namespace ingot
