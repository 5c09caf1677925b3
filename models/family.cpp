#include "models/family.h"

#include "io/console.h"
#include "io/text.h"
#include "models/families.h"
#include "models/recipes.h"

namespace ingot {

#define DECLARE(space)    \
  namespace space {       \
  const Family& family(); \
  }
INGOT_FAMILIES(DECLARE)
#undef DECLARE

namespace {

std::vector<const Family*>& registry() {
#define ENTRY(space) &space::family(),
  static std::vector<const Family*> all{INGOT_FAMILIES(ENTRY)};
#undef ENTRY
  return all;
}

Json without_local_paths(Settings settings) {
  const Schema roles = roles_of(settings);
  for (const Setting& setting : Settings(settings)) {
    if (roles.has_role(setting.key, Schema::kPath | Schema::kLocal) && !setting.is_auto() &&
        !setting.text().empty() && !same_name(setting.text(), "none"))
      settings.override_with({{setting.key, kLocalPath}}, setting.source);
  }
  return settings.tree();
}

void say_what_was_scored(const Selection& selection, const ModelFile& model) {
  const std::string& noun = selection.noun;
  if (selection.left_out > 0) {
    note("{}s left out, since the model trained on them{}: {}", noun,
         selection.has_patients ? " or on their patients" : "", selection.left_out);
  }
  if (!selection.training_cases) {
    warn(fmt::format(
        "the model's record cannot rule out a leak, so the figure may include training {}s", noun));
  } else if (*selection.training_cases > 0) {
    warn(fmt::format("the figure includes training cases{}: {} of the {} {}s",
                     selection.has_patients ? " or their patients" : "", *selection.training_cases,
                     selection.cases.size(), noun));
  }
  if (model.description.contains("best") && selection.validation_cases > 0) {
    warn(fmt::format(
        "the model's weights were chosen for their score on {} of these {} {}s, which flatters "
        "the figure",
        selection.validation_cases, selection.cases.size(), noun));
  }
}

}  // namespace

const std::vector<const Family*>& families() { return registry(); }

void register_family(const Family& family) {
  registry().push_back(&family);
  predictors().push_back(&family.predictor);
}

const Family& family_of(const Settings& settings) {
  const PredictorSpec* spec = &predictor_named(settings["family"].text());
  return **std::ranges::find(families(), spec,
                             [](const Family* family) { return &family->predictor; });
}

RunPlan checked_plan(const Settings& settings, const RunContext& context) {
  RunPlan plan = family_of(settings).plan_run(settings, context);
  const std::vector<std::string> leaks = plan.cases.leaks();
  if (context.checks_split()) context.require_none(leaks);
  for (const std::string& leak : leaks)
    warn(fmt::format(
        "the run keeps the split that it began with, so only a new run can mend this: {}", leak));
  std::vector<Provenance> origins = plan.stages;
  if (context.pretrained) origins.push_back(Provenance::of(*context.pretrained));
  Provenance provenance = provenance_of_run(plan.cases, origins, context.checkpoint);
  provenance.complete = provenance.complete && leaks.empty();
  plan.provenance = provenance.to_json();
  plan.settings = without_local_paths(settings);
  return plan;
}

Evaluation evaluate_model(const ModelFile& model, const Settings& settings,
                          const EvaluationRequest& request, Runtime& runtime) {
  Evaluation result = family_of(settings).evaluate(model, settings, request, &runtime);
  result.add_interval();
  const Selection& selection = result.selection;
  result.metrics.update(
      {{"split", kSubsetNames.at(size_t(request.split))},
       {"left_out", selection.left_out},
       {"training_cases", selection.training_cases ? Json(*selection.training_cases) : Json()}});
  say_what_was_scored(selection, model);
  return result;
}

Schema roles_of(const Settings& settings) {
  const Settings defaults = builtin_recipe(settings["recipe"].text());
  return family_of(defaults).schema(defaults);
}

bool has_role_anywhere(const std::string& key, Schema::Role role) {
  static const std::vector<Schema> schemas = [] {
    std::vector<Schema> all;
    for (const std::string& recipe : recipe_names())
      all.push_back(roles_of(builtin_recipe(recipe)));
    return all;
  }();
  return std::ranges::any_of(schemas, [&](const Schema& schema) {
    return std::ranges::any_of(schema, [&](const Setting& setting) {
      return same_name(setting.key, key) && schema.has_role(setting.key, role);
    });
  });
}

Configuration read_configuration(const fs::path& file) {
  const Json tree = read_document(file);
  for (const Family* family : families()) {
    const Upstream& upstream = family->upstream;
    if (auto translated = upstream.translate ? upstream.translate(tree, file) : std::nullopt)
      return *translated;
    if (upstream.reads_with_flags(tree)) return {.settings = {}, .goes_with_flags = true};
  }
  return {tree};
}

}  // namespace ingot
