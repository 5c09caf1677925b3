#include "models/star/pretrained.h"

#include "io/console.h"
#include "io/text.h"
#include "models/run_files.h"

namespace ingot::star {

std::optional<Model> read_pretrained(const Settings& settings) {
  const fs::path path = settings.text("pretrained");
  if (path.empty()) return std::nullopt;
  Model model = read_model(model_file(path));
  if (const Json* family = find_member(model.settings, "family"); !family || *family != "star")
    refuse("{}: is not a STAR model. Give one that `ingot train star` wrote", path.string());
  return model;
}

NamedTensors with_pretrained(NamedTensors weights, const Model& pretrained) {
  std::vector<std::string> fresh;
  for (auto& [name, tensor] : weights) {
    const auto given = pretrained.weights.find(name);
    if (given != pretrained.weights.end() && given->second.shape() == tensor.shape()) {
      tensor = given->second;
    } else {
      fresh.push_back(name);
    }
  }
  if (std::ranges::count(fresh, "pre.0.conv.weight") > 0)
    refuse(
        "{}: has another width of network, so its weights do not fit. Use the recipe that it was "
        "trained with",
        pretrained.source.string());
  note("training starts at step 0, from the weights of {}", pretrained.source.string());
  if (!fresh.empty())
    warn(fmt::format("it has none that fit {}, which start at random", short_list(fresh)));
  return weights;
}

}  // namespace ingot::star
