#include "models/inference_session.h"

#include "models/families.h"
#include "models/recipes.h"

namespace ingot {

#define DECLARE(space)                   \
  namespace space {                      \
  const PredictorSpec& predictor_spec(); \
  }
INGOT_FAMILIES(DECLARE)
#undef DECLARE

Json SegmentationSession::read_settings() const {
  const segmentation::ReadOptions& options = read_options();
  return {{"channels", options.channels},
          {"lone_channel", options.lone_channel ? Json(*options.lone_channel) : Json()},
          {"channel_name", options.channel_name},
          {"ignore_header_mismatch", options.ignore_header_mismatch},
          {"needs_spacing", options.needs_spacing},
          {"orientation", options.orientation}};
}

std::vector<int> SegmentationSession::channel_counts() const {
  const segmentation::ReadOptions& options = read_options();
  if (options.lone_channel && options.channels > 1) return {1, options.channels};
  return {options.channels};
}

std::vector<const PredictorSpec*>& predictors() {
#define ENTRY(space) &space::predictor_spec(),
  static std::vector<const PredictorSpec*> all{INGOT_FAMILIES(ENTRY)};
#undef ENTRY
  return all;
}

const PredictorSpec& predictor_named(const std::string& family) {
  for (const PredictorSpec* spec : predictors()) {
    if (std::ranges::count(spec->names, family) > 0) return *spec;
  }
  refuse(InputError::Cause::model, "this Ingot has no model family \"{}\". Use a newer one",
         family);
}

Settings inference_settings(const ModelFile& model,
                            const std::function<Settings(const Settings&)>& change) {
  Json tree = model.settings;
  if (tree.is_object()) tree.erase("run");  // a later Ingot may have added keys to it
  Settings trained =
      caused_by(InputError::Cause::model, [&] { return stored_settings(tree, model.source); });
  const Settings defaults = builtin_recipe(trained["recipe"].text());
  const PredictorSpec& spec = predictor_named(defaults["family"].text());
  if (!spec.ensembles && !model.other_folds.empty()) {
    refuse(InputError::Cause::model, "{}: only U-Nets make an ensemble. Give one of its folds",
           model.source.parent_path().parent_path().string());
  }
  for (const ModelFile& other : model.other_members) {
    const Json* family = find_member(other.settings, "family");
    if (spec.ensembles && family && *family == defaults["family"].value) continue;
    refuse(InputError::Cause::model, "{} and {}: only U-Nets make an ensemble. Give one of them",
           model.source.string(), other.source.string());
  }
  const Schema schema = spec.schema(defaults);
  for (const Setting& usual : defaults) {
    if (schema.has_role(usual.key, Schema::kTransient))
      trained.override_with({{usual.key, usual.value}}, usual.source);
  }
  Settings settings = change(trained);
  schema.refuse_changes(trained, settings, Schema::kFreeAtInference,
                        "only the clicks, coarse, data, metric, prediction and run settings apply "
                        "to a trained model");
  return settings;
}

}  // namespace ingot
