// nnU-Net's whole workflow as a pipeline: the folds of each configuration that suits the data, and
// then the search for the best.
#include "io/console.h"
#include "io/text.h"
#include "models/recipes.h"
#include "models/unet/dataset.h"
#include "models/unet/family.h"

namespace ingot::unet {
namespace {

struct Workflow {
  Workflow(const Settings& keys, const Json& set)
      : data(keys["data"].text()),
        out(keys["out"].text()),
        recipe(keys["recipe"].text()),
        trainer(keys["trainer"].text()),
        steps(keys["steps"].optional_integer(1, INT32_MAX)),
        folds(keys["folds"].integers(0, 9999)),
        changes(set) {
    if (data.empty()) refuse("the pipeline has no data. Pass --set data=DIR");
    if (out.empty()) keys["out"].reject("a folder");
    if (folds.empty()) keys["folds"].reject("a list of folds");
    for (const Json& name : keys["configurations"].value)
      wanted.insert(PlannedConfiguration(
          Setting{"configurations", name, keys["configurations"].source}.choice(
              {kConfigurationNames.begin(), kConfigurationNames.end()})));
    if (wanted.contains(PlannedConfiguration::cascade)) wanted.insert(PlannedConfiguration::lowres);
  }

  // Returns the settings of one fold's run in 2D, which any data can be planned in.
  Settings settings(int fold) const {
    const Json file = fs::is_regular_file(recipe) ? read_configuration(recipe).settings : Json();
    Settings all = builtin_recipe(file.is_null() ? recipe : recipe_in(file));
    if (all["family"].text() != "unet")
      refuse("{} is not a U-Net's recipe. Give one such as unet or unet-resenc-l", recipe);
    all.override_with(file, recipe);
    all.override_with(changes.tree(), "set");
    all.override_with(
        {{"fold", fold}, {"plan.configuration", name_of(PlannedConfiguration::slices)}},
        "the pipeline");
    return all;
  }

  std::set<PlannedConfiguration> suitable() const {
    std::vector<PlannedConfiguration> planned;
    std::set<std::string> held_out;
    size_t cases = 0;
    for (const int fold : folds) {
      const ScopedNoteHandler quiet(
          [](const std::string& /*line*/) {});  // each task prints its own
      const TrainingConfig config = settings(fold);
      const PlannedData found = plan_data(config, {data});
      planned = configurations_for(found.fingerprints, found.label_entries(), config.plan_request);
      for (const CaseId& one : found.cases.validation) held_out.insert(one.name);
      cases = std::max(cases, found.used.size());
    }
    std::set<PlannedConfiguration> chosen;
    for (const PlannedConfiguration configuration : wanted) {
      if (std::ranges::count(planned, configuration) == 0) {
        note("{} is left out, since nnU-Net would not plan it for this data",
             name_of(configuration));
      } else if (configuration == PlannedConfiguration::cascade && held_out.size() < cases) {
        note("{} is left out, since it needs every fold of 3d_lowres", name_of(configuration));
      } else {
        chosen.insert(configuration);
      }
    }
    if (chosen.empty())
      refuse("{}: suits none of the pipeline's configurations. Add 2d or 3d_fullres",
             data.string());
    return chosen;
  }

  // A path must not look like a flag.
  fs::path folder(const char* name) const {
    return out.string().starts_with('-') ? "." / out / name : out / name;
  }

  PipelineTask training(PlannedConfiguration configuration, int fold) const {
    PipelineTask task{fmt::format("{}-{}", name_of(configuration), fold), {"train", recipe}};
    task.add("--data", data);
    task.add("--out", folder(name_of(configuration)) / fmt::format("fold_{}", fold));
    if (!trainer.empty()) task.add("--trainer", trainer);
    if (steps) task.add("--steps", std::to_string(*steps));
    if (configuration == PlannedConfiguration::cascade)
      task.add("--lowres", folder(name_of(PlannedConfiguration::lowres)));
    for (const Setting& setting : changes) task.set(setting.key, setting.value);
    task.set("plan.configuration", name_of(configuration));
    task.set("fold", fold);
    return task;
  }

  PipelineTask search(const std::set<PlannedConfiguration>& configurations) const {
    PipelineTask task{"best", {"evaluate"}};
    for (const PlannedConfiguration configuration : configurations) {
      if (task.words.size() > 1) task.words.emplace_back("--with");
      task.words.push_back(folder(name_of(configuration)));
    }
    task.add("--folds", fmt::format("{}", fmt::join(folds, ",")));
    task.add("--data", data);
    task.add("--split", "val");
    task.add("--out", folder("best"));
    task.set("metric.find_best", true);
    return task;
  }

  fs::path data, out;
  std::string recipe, trainer;
  std::optional<int> steps;
  std::vector<int> folds;
  Settings changes;
  std::set<PlannedConfiguration> wanted;
};

}  // namespace

std::optional<Pipeline> best_configuration_pipeline(const Json& tree, int /*gpus*/) {
  if (!find_member(tree, "configurations") || !find_member(tree, "data")) return std::nullopt;
  Json own = tree;
  const Json set = own.value("set", Json());
  own.erase("set");
  if (!set.is_null() && !set.is_object())
    refuse(R"(the pipeline's "set" must hold a "key: value" on each line)");
  Settings keys(Json{{"data", ""},
                     {"out", "runs/nnunet"},
                     {"recipe", kDefaultRecipe},
                     {"trainer", ""},
                     {"steps", "auto"},
                     {"folds", {0, 1, 2, 3, 4}},
                     {"configurations", kConfigurationNames}});
  keys.override_with(own, "the pipeline");

  const Workflow workflow(keys, set);
  const std::set<PlannedConfiguration> configurations = workflow.suitable();
  Pipeline pipeline;
  for (const PlannedConfiguration configuration : configurations) {
    for (const int fold : workflow.folds)
      pipeline.tasks.push_back(workflow.training(configuration, fold));
  }
  pipeline.tasks.push_back(workflow.search(configurations));
  return pipeline;
}

}  // namespace ingot::unet
