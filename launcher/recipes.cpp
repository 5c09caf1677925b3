#include "launcher/recipes.h"

#include "io/console.h"
#include "io/text.h"
#include "models/run_files.h"
#include "models/trained.h"

namespace ingot {
namespace {

// The model, which would say, may itself be named by those flags.
std::string family_that_predicts(const UpstreamCall& call) {
  for (const std::string& name : family_names()) {
    const Family& family = family_named(name);
    const auto is_given = [&](const UpstreamFlag& flag) { return call.flags.contains(flag.name); };
    if (call.config.empty() ? std::ranges::any_of(family.upstream_flags(), is_given)
                            : family.reads_with_flags(read_document(call.config)))
      return name;
  }
  throw std::logic_error("no family has these flags");
}

[[noreturn]] void refuse_resuming_new_run() {
  refuse("--resume: has no run to go on with. Give its folder with --out");
}

void assign(Settings& settings, const std::string& key, const std::string& value,
            const std::string& source) {
  settings.override_with(Json::object({{key, parse_yaml(value, source)}}), source);
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos)
    refuse("--set {}: has no value. Write --set KEY=VALUE", assignment);
  return {assignment.substr(0, equals), assignment.substr(equals + 1)};
}

Arguments with_configuration(Arguments arguments) {
  arguments.upstream.has_data = !arguments.data.empty();
  arguments.upstream.has_out = !arguments.out.empty();
  if (!is_builtin_recipe(arguments.recipe) && fs::is_regular_file(arguments.recipe)) {
    if (!arguments.config.empty())
      refuse("there are two configuration files. Give a recipe's name with -c, or one file");
    arguments.config = std::exchange(arguments.recipe, {});
  }
  if (arguments.config.empty()) return arguments;
  const Configuration file = read_configuration(arguments.config);
  if (file.goes_with_flags) arguments.upstream.config = std::exchange(arguments.config, {});
  arguments.upstream.translated = arguments.config;
  arguments.configured = file.settings;
  if (arguments.resume && arguments.out.empty() && file.out_is_new) refuse_resuming_new_run();
  if (arguments.data.empty()) arguments.data = file.data;
  if (arguments.out.empty()) arguments.out = file.out;
  if (arguments.devices.empty() && !file.devices.empty()) {
    arguments.devices = file.devices;
    note("{} gives --devices {}, unless that flag overrides it", arguments.config.string(),
         file.devices);
  }
  return arguments;
}

Arguments with_upstream_flags(Arguments arguments) {
  UpstreamCall& call = arguments.upstream;
  if (call.flags.empty() && call.config.empty()) return arguments;
  const std::string recipe =
      call.predicts ? family_that_predicts(call) : recipe_defaults(arguments).text("recipe");
  const Family& family = family_of(builtin_recipe(recipe));
  const std::vector<UpstreamFlag> known = family.upstream_flags();
  for (const auto& [flag, value] : call.flags) {
    if (std::ranges::count(known, flag, &UpstreamFlag::name) == 0)
      refuse("{}: is not a flag of the recipe {}. Leave it out", flag, recipe);
  }
  if (!call.config.empty() && !family.reads_with_flags(read_document(call.config)))
    refuse("{}: is not a configuration of the recipe {}. Name the recipe that it is for",
           call.config.string(), recipe);

  FlagEffects effects = family.translate_flags(call);
  if (arguments.resume && arguments.out.empty() && !effects.out.empty()) refuse_resuming_new_run();
  arguments.upstream_settings = std::move(effects.settings);
  if (!effects.model.empty() && !holds_model(arguments.model)) {
    // What stood in the model's place is then a recipe's name, or else the first input.
    const fs::path word = std::exchange(arguments.model, effects.model);
    if (!word.empty() && (fs::exists(word) || !is_builtin_recipe(word)))
      arguments.inputs.insert(arguments.inputs.begin(), word);
  }
  if (arguments.inputs.empty() && !effects.input.empty()) arguments.inputs = {effects.input};
  if (effects.replaces_file) arguments.configured = {};
  if (!effects.scored_out.empty())
    arguments.scored_out = call.has_out ? arguments.out : effects.scored_out;
  if (!call.has_data && !effects.data.empty()) arguments.data = effects.data;
  if (arguments.out.empty()) arguments.out = effects.out;
  if (arguments.devices.empty()) arguments.devices = effects.devices;
  return arguments;
}

Settings recipe_defaults(const Arguments& arguments) {
  if (!arguments.recipe.empty()) return builtin_recipe(arguments.recipe);
  if (arguments.config.empty()) {
    refuse("no recipe is given. Name one of {}{}", fmt::join(recipe_names(), ", "),
           arguments.upstream.config.empty() ? ", or a YAML or JSON file"
                                             : ", and give the file with --cfg");
  }
  return with_context(arguments.config,
                      [&] { return builtin_recipe(recipe_in(arguments.configured)); });
}

Settings with_changes(Settings settings, const Arguments& arguments) {
  const Json identity{{"recipe", settings.raw("recipe")}, {"family", settings.raw("family")}};
  // First, since the keys of a file for another recipe would only be called unknown.
  if (const Json* recipe = find_member(arguments.configured, "recipe")) {
    settings.override_with({{"recipe", *recipe}}, arguments.config);
    settings.choice("recipe", {identity["recipe"].get<std::string>()});
  }
  if (!arguments.pnet.empty() && !settings.has("pnet.model"))
    refuse("--pnet: only the recipe rnet builds on a P-Net. Leave it out");
  if (!arguments.coarse.empty() && !settings.has("coarse.model"))
    refuse("--coarse: only phtrans-fine builds on a coarse model. Leave it out");
  settings.override_with(arguments.configured, arguments.config);
  for (const auto& [flag, tree] : arguments.upstream_settings) settings.override_with(tree, flag);
  for (const std::string& assignment : arguments.assignments) {
    const auto [key, value] = split_assignment(assignment);
    assign(settings, key, value, "--set");
  }
  for (const std::string& key : location_keys()) {  // so that the run resumes from any folder
    if (settings.has(key) && settings.source_of(key) == "--set" && !settings.text(key).empty() &&
        !(key == "metric.masks" && settings.is_auto(key)))
      settings.override_with({{key, fs::absolute(settings.text(key))}}, "--set");
  }
  if (arguments.steps) assign(settings, "steps", *arguments.steps, "--steps");
  if (!arguments.pnet.empty())
    settings.override_with({{"pnet.model", fs::absolute(arguments.pnet)}}, "--pnet");
  if (!arguments.coarse.empty())
    settings.override_with({{"coarse.model", fs::absolute(arguments.coarse)}}, "--coarse");
  if (!arguments.pretrained.empty()) {
    settings.override_with({{"pretrained", fs::absolute(arguments.pretrained)}}, "--pretrained");
    // It starts anew, also where it overrides a file or a flag of upstream's that would not.
    if (settings.has("resume_pretrained") && settings.source_of("resume_pretrained") != "--set")
      settings.override_with({{"resume_pretrained", false}}, "--pretrained");
  }
  if (arguments.seed) assign(settings, "seed", *arguments.seed, "--seed");
  if (arguments.deterministic) assign(settings, "run.deterministic", "true", "--deterministic");

  for (const auto& [key, name] : identity.items()) settings.choice(key, {name.get<std::string>()});
  settings.override_with(identity, "the recipe");  // in its own spelling
  return settings;
}

Settings inference_settings(const ModelFile& model, const Arguments& arguments) {
  return settings_for_use(model, [&](const Settings& trained) {
    if (!family_of(trained).cross_validates()) refuse_ensemble(model);
    return with_changes(trained, arguments);
  });
}

const std::vector<std::string>& location_keys() {
  static const std::vector<std::string> keys{
      "coarse.model",       "data.images", "data.labels",  "data.lines", "data.pseudo_images",
      "data.pseudo_labels", "data.splits", "metric.masks", "plan.file",  "pretrained"};
  return keys;
}

const Family& family_of(const Settings& settings) {
  return family_named(settings.raw("family").get<std::string>());
}

}  // namespace ingot
