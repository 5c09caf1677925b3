#include "models/training/pretrained.h"

#include "io/console.h"
#include "io/text.h"
#include "models/recipes.h"
#include "models/run_files.h"

namespace ingot {

std::optional<ModelFile> read_pretrained(const Settings& settings,
                                         const PendingModels& pending_models) {
  const fs::path path = settings["pretrained"].text();
  if (path.empty()) return std::nullopt;
  ModelFile model = pending_models.contains("pretrained")
                        ? pending_models.at("pretrained")
                        : read_model(model_file(in_place_of_pytorch(path)));
  if (const Json* family = find_member(model.settings, "family");
      !family || *family != settings["family"].value)
    refuse("{0}: is not a model of {1}. Give one that `ingot train {1}` wrote", path.string(),
           settings["family"].text());
  return model;
}

void inherit_mirroring(Settings& settings, const ModelFile& pretrained) {
  for (const char* key : kMirroringKeys) {
    if (!settings.has(key) || !settings[key].is_default()) continue;
    const Json trained = stored_settings(pretrained.settings, pretrained.source)[key].value;
    if (trained == settings[key].value) continue;
    note("{} is {}, as for {}", key, to_json_text(trained), pretrained.source.string());
    settings.override_with({{key, trained}}, pretrained.source);
  }
}

NamedTensors with_pretrained(NamedTensors weights, const ModelFile& pretrained,
                             const ReinitPolicy& policy) {
  std::vector<std::string> fresh;
  std::vector<std::string> mismatched;
  for (auto& [name, tensor] : weights) {
    const auto given = pretrained.weights.find(name);
    const bool fits = given != pretrained.weights.end() && given->second.shape() == tensor.shape();
    if (fits && !(policy.always && policy.allows(name))) {
      tensor = given->second;
    } else {
      (policy.allows(name) ? fresh : mismatched).push_back(name);
    }
  }
  if (!mismatched.empty()) {
    refuse(
        "{}: is another network, with no weights that fit {}. Use the settings that it was trained "
        "with",
        pretrained.source.string(), short_list(mismatched));
  }
  note("training starts from the weights of {}", pretrained.source.string());
  if (!fresh.empty())
    warn(fmt::format("it has none that fit {}, which start at random", short_list(fresh)));
  return weights;
}

}  // namespace ingot
