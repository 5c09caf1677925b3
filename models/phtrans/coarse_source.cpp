#include "models/phtrans/coarse_source.h"

#include "io/console.h"
#include "models/phtrans/network.h"
#include "models/run_files.h"

namespace ingot::phtrans {
namespace {

constexpr const char* kCoarsePrefix = "coarse.";
constexpr const char* kCoarseCure =
    "Train one with `ingot train phtrans-coarse`, and give its run folder with --coarse";

ModelFile read_coarse(const fs::path& path) {
  if (!fs::exists(path))
    refuse("the coarse model is missing: {} does not exist. {}", path.string(), kCoarseCure);
  return with_context("the coarse model", [&] { return read_model(model_file(path)); });
}

void check_coarse(const ModelFile& model, const fs::path& path, bool oriented) {
  if (const Json* family = find_member(model.settings, "family");
      !family || *family != "phtrans-coarse")
    refuse("{}: is not a coarse PHTrans. {}", path.string(), kCoarseCure);
  if (read_description<Description>(model).oriented != oriented)
    refuse("{}: has another preprocessing.orient than the fine model. Train both with the same",
           path.string());
}

}  // namespace

std::optional<ModelFile> find_coarse(const Settings& settings, const ModelFile* stored,
                                     const PendingModels& pending_models) {
  if (!is_fine(settings)) return std::nullopt;
  if (!stored || !is_inherited(settings, "coarse.model", *stored)) {
    const fs::path path = settings.text("coarse.model");
    if (path.empty()) return std::nullopt;
    ModelFile model = pending_models.contains("coarse.model") ? pending_models.at("coarse.model")
                                                              : read_coarse(path);
    check_coarse(model, path, settings.flag("preprocessing.orient"));
    note("coarse model: {}", model.source.string());
    return model;
  }
  const Json* description = find_member(stored->description, "coarse");
  if (!description) return std::nullopt;
  return ModelFile{.weights = under_prefix(stored->weights, kCoarsePrefix),
                   .description = *description,
                   .source = stored->source};
}

void check_same_orientation(const ModelFile& coarse, const std::string& orientation) {
  const std::string own = read_description<Description>(coarse).orientation;
  if (own.empty() || own == orientation) return;
  refuse(
      "{}: has a coarse stage for scans in {}, and the fine one has another orientation. Pass "
      "--set data.orientation={} to both",
      coarse.source.string(), own, own);
}

ModelFile with_coarse(ModelFile fine, const std::optional<ModelFile>& coarse) {
  if (!coarse) return fine;
  fine.weights.merge(with_prefix(own_parameters(*coarse), kCoarsePrefix));
  fine.description["coarse"] = coarse->description;
  return fine;
}

NamedTensors own_parameters(const ModelFile& model) {
  NamedTensors weights = without_buffers(model.weights);
  std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with(kCoarsePrefix); });
  return weights;
}

}  // namespace ingot::phtrans
