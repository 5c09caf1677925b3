#include "models/unet/lowres_folds.h"

#include "io/console.h"
#include "io/text.h"
#include "models/inference_session.h"
#include "models/run_files.h"

namespace ingot::unet {
namespace {

std::vector<ModelFile> open_lowres_folds(const fs::path& folder) {
  std::vector<fs::path> runs = fold_folders(folder);
  if (runs.empty())
    refuse(
        "{}: holds no runs named fold_0 and up. Train every fold of 3d_lowres into such a folder",
        folder.string());
  if (const fs::path all = find_child(folder, "fold_all"); holds_model(all) && all != runs[0])
    runs.push_back(all);
  std::vector<ModelFile> folds;
  folds.reserve(runs.size());
  for (const fs::path& run : runs)
    folds.push_back(
        read_stage({"lowres", "unet", "the first stage", "Give the folds of 3d_lowres"}, run, {}));
  return folds;
}

}  // namespace

LowresFolds::LowresFolds(const fs::path& folder)
    : folder_(folder),
      folds_(open_lowres_folds(folder)),
      description_(common_description(addresses_of(folds_))) {
  for (const ModelFile& fold : folds_) {
    const Config config = inference_settings(fold, std::identity());
    Digest digest =
        Digest().add(to_json_text({fold.description, config.mirror, config.window_step,
                                   config.mirror_axes.value, config.mirror_pairs.value}));
    for (const auto& [name, tensor] : fold.weights) digest.add(tensor.bytes());
    digests_.push_back(digest.hex());
  }
}

void LowresFolds::assign(const RunCases& cases) {
  std::vector<CaseId> all = cases.validation;
  all.insert(all.end(), cases.training.begin(), cases.training.end());
  std::optional<size_t> carried;
  for (size_t fold = 0; fold < folds_.size(); ++fold) {
    const std::vector<bool> trained =
        Provenance::of(folds_[fold]).trained_on(all).value_or(std::vector(all.size(), true));
    for (size_t i = 0; i < all.size(); ++i) {
      if (!trained[i]) fold_of_.emplace(all[i].name, fold);
    }
    const bool is_clean = std::none_of(
        trained.begin(), trained.begin() + std::ssize(cases.validation), std::identity());
    // A run that holds nothing out takes a first stage that held nothing out, if there is one.
    if (is_clean && (!carried || std::ranges::all_of(trained, std::identity()))) carried = fold;
  }
  std::vector<std::string> missing;
  for (const CaseId& one : all) {
    if (!fold_of_.contains(one.name)) missing.push_back(one.name);
  }
  if (!missing.empty()) {
    refuse(
        "{}: none of its folds held out {}, and the cascade trains on held-out predictions. Train "
        "its remaining folds",
        folder_.string(), short_list(missing));
  }
  if (!carried) {
    refuse(
        "{}: each of its folds trained on a case that this run holds out. Train both stages with "
        "the same folds",
        folder_.string());
  }
  carried_ = *carried;
  for (const CaseId& one : cases.validation) fold_of_[one.name] = carried_;
}

std::unique_ptr<ConfigurationPredictor> LowresFolds::predictor(size_t fold, const Config& of_run,
                                                               Runtime& runtime) const {
  const Settings settings = inference_settings(folds_[fold], [&](Settings own) {
    own.override_with({{"run", of_run.schema.tree().at("run")}}, "the run");
    return own;
  });
  return std::make_unique<ConfigurationPredictor>(Folds{&folds_[fold]}, settings, runtime);
}

TensorFile encode_runs(std::span<const int16_t> labels) {
  std::vector<int16_t> values;
  std::vector<int32_t> lengths;
  for (const int16_t label : labels) {
    if (values.empty() || values.back() != label) values.push_back(label), lengths.push_back(0);
    ++lengths.back();
  }
  return {{{"labels", HostTensor::of(values)}, {"lengths", HostTensor::of(lengths)}}, {}};
}

std::vector<int16_t> decode_runs(const TensorFile& file) {
  const auto lengths = file.tensors.at("lengths").values<int32_t>();
  std::vector<int16_t> labels;
  for (size_t run = 0; const int16_t label : file.tensors.at("labels").values<int16_t>())
    labels.insert(labels.end(), lengths[run++], label);
  return labels;
}

}  // namespace ingot::unet
