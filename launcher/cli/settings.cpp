#include "launcher/cli/settings.h"

#include "io/console.h"
#include "io/text.h"
#include "launcher/processes.h"
#include "models/run_files.h"

namespace ingot {
namespace {

// Infers the family from the upstream flags, since the model itself may be named by one of them.
std::string family_that_predicts(const UpstreamCall& call) {
  for (const Family* family : families()) {
    const auto is_given = [&](const UpstreamFlag& flag) { return call.flags.contains(flag.name); };
    if (call.config.empty() ? std::ranges::any_of(family->upstream.flags, is_given)
                            : family->upstream.reads_with_flags(read_document(call.config)))
      return family->predictor.names.front();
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

Json assigned_value(const std::string& key, const std::string& text) {
  if (!has_role_anywhere(key, Schema::kPath) && !has_role_anywhere(key, Schema::kLocal))
    return parse_yaml(text, "--set");
  if (text.empty() || text == "null" || text == "~") return nullptr;
  // A path may hold " #", ": " or brackets, so it is YAML only if it is in quotes.
  const bool is_quoted =
      text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  Json value = is_quoted ? parse_yaml(text, "--set") : Json(text);
  if (!value.is_string() || !has_role_anywhere(key, Schema::kPath)) return value;
  // Settings would take a folder named 1.10 for the number 1.1.
  const auto path = value.get<std::string>();
  const Json number = Json::parse(path, nullptr, false);
  return number.is_number() && number.dump() != path ? "./" + path : path;
}

void apply_assignments(Settings& settings, const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) {
    const auto [key, text] = split_assignment(assignment);
    settings.override_with(Json::object({{key, assigned_value(key, text)}}), "--set");
  }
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
  if (arguments.recipe.empty() && arguments.model.empty() && arguments.masks.empty() &&
      read_document(arguments.config).empty()) {
    refuse("{}: is empty. Write a recipe in it, as in \"recipe: {}\"", arguments.config.string(),
           kDefaultRecipe);
  }
  const Configuration file = read_configuration(arguments.config);
  if (file.goes_with_flags) arguments.upstream.config = std::exchange(arguments.config, {});
  arguments.upstream.translated = arguments.config;
  arguments.configured = file.settings;
  if (arguments.resume && arguments.out.empty() && file.out_is_new) refuse_resuming_new_run();
  if (arguments.data.empty()) arguments.data = file.data;
  if (arguments.out.empty()) arguments.out = file.out;
  if (arguments.device.devices.empty() && !file.devices.empty()) {
    arguments.device.devices = file.devices;
    note("{} gives --devices {}, unless that flag overrides it", arguments.config.string(),
         file.devices);
  }
  return arguments;
}

Arguments with_upstream_flags(Arguments arguments) {
  UpstreamCall& call = arguments.upstream;
  if (call.flags.empty() && call.config.empty()) return arguments;
  const std::string recipe =
      call.predicts ? family_that_predicts(call) : recipe_defaults(arguments)["recipe"].text();
  const Settings defaults = builtin_recipe(recipe);
  const Upstream& upstream = family_of(defaults).upstream;
  for (const auto& [flag, value] : call.flags) {
    if (std::ranges::count(upstream.flags, flag, &UpstreamFlag::name) == 0)
      refuse("{}: is not a flag of the recipe {}. Leave it out", flag, recipe);
  }
  if (!call.config.empty() && !upstream.reads_with_flags(read_document(call.config)))
    refuse("{}: is not a configuration of the recipe {}. Name the recipe that it is for",
           call.config.string(), recipe);

  FlagEffects effects = upstream.translate_flags(call, defaults["family"].text());
  if (arguments.resume && arguments.out.empty() && !effects.out.empty()) refuse_resuming_new_run();
  arguments.upstream_settings = std::move(effects.settings);
  if (!effects.model.empty() && !holds_model(arguments.model)) {
    // The word that was parsed as MODEL is then a recipe's name, or else the first input.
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
  if (arguments.device.devices.empty()) arguments.device.devices = effects.devices;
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
  const Json identity{{"recipe", settings["recipe"].value}, {"family", settings["family"].value}};
  // Check the recipe first, since a file for another recipe would otherwise fail on an unknown key.
  if (const Json* recipe = find_member(arguments.configured, "recipe")) {
    settings.override_with({{"recipe", *recipe}}, arguments.config);
    settings["recipe"].choice({identity["recipe"].get<std::string>()});
  }
  for (const auto& [flag, owners] : family_flags()) {
    const bool given =
        arguments.flags.paths.contains(flag.name) || arguments.flags.words.contains(flag.name);
    if (given && std::ranges::count(owners, settings["family"].text()) == 0)
      refuse("{}: is only for {}, and this is {}. Leave it out", flag.name,
             fmt::join(owners, " and "), settings["family"].text());
  }
  const Schema roles = roles_of(settings);
  settings.override_with(arguments.configured, arguments.config);
  for (const auto& [flag, tree] : arguments.upstream_settings) settings.override_with(tree, flag);
  apply_assignments(settings, arguments.assignments);
  // A path that may move is made absolute, so that the run resumes from any folder.
  for (const Setting& setting : Settings(settings)) {
    if (setting.source == "--set" && roles.has_role(setting.key, Schema::kPath) &&
        roles.has_role(setting.key, Schema::kFreeOnResume | Schema::kMovable) &&
        !setting.text().empty() && !setting.is_auto())
      settings.override_with({{setting.key, fs::absolute(setting.text())}}, "--set");
  }
  if (arguments.steps) assign(settings, "steps", *arguments.steps, "--steps");
  for (const auto& [flag, owners] : family_flags()) {
    if (const fs::path model = arguments.flags.path(flag.name);
        !model.empty() && !flag.setting.empty())
      settings.override_with({{flag.setting, fs::absolute(model)}}, flag.name);
  }
  if (!arguments.pretrained.empty()) {
    settings.override_with({{"pretrained", fs::absolute(arguments.pretrained)}}, "--pretrained");
    // --pretrained starts a new schedule, even if a file or an upstream flag asked to resume one.
    if (settings.has("resume_pretrained") && settings["resume_pretrained"].source != "--set")
      settings.override_with({{"resume_pretrained", false}}, "--pretrained");
  }
  if (arguments.seed) assign(settings, "seed", *arguments.seed, "--seed");
  if (arguments.deterministic) assign(settings, "run.deterministic", "true", "--deterministic");

  for (const auto& [key, name] : identity.items()) settings[key].choice({name.get<std::string>()});
  settings.override_with(identity, "the recipe");  // restores the canonical spelling
  return settings;
}

Settings settings_of(const Arguments& arguments) {
  return with_changes(recipe_defaults(arguments), arguments);
}

Settings settings_of(const ModelFile& model, const Arguments& arguments) {
  return inference_settings(
      model, [&](const Settings& trained) { return with_changes(trained, arguments); });
}

Settings settings_for_ranks(const Arguments& arguments) {
  try {
    return settings_of(arguments);
  } catch (const InputError&) {
    among_processes(nullptr, [](Processes* /*processes*/) { throw; });
    throw;
  }
}

std::vector<OwnedFlag> family_flags() {
  std::vector<OwnedFlag> all;
  for (const Family* family : families()) {
    for (const FamilyFlag& flag : family->flags) {
      auto known =
          std::ranges::find(all, flag.name, [](const OwnedFlag& one) { return one.flag.name; });
      if (known == all.end()) known = all.insert(known, {flag, {}});
      std::ranges::copy(
          flag.only_for.empty() ? family->predictor.names : std::vector{flag.only_for},
          std::back_inserter(known->owners));
    }
  }
  return all;
}

std::vector<std::pair<std::string, UpstreamFlag>> all_upstream_flags() {
  std::vector<std::pair<std::string, UpstreamFlag>> all;
  for (const Family* owner : families()) {
    const std::string& family = owner->predictor.names.front();
    for (const UpstreamFlag& flag : owner->upstream.flags) {
      if (std::ranges::count(all, flag.name, [](auto& known) { return known.second.name; }) == 0)
        all.emplace_back(family.substr(0, family.find('-')), flag);
    }
  }
  return all;
}

std::vector<std::string> with_plain_flags(const std::vector<std::string>& words) {
  const auto flags = all_upstream_flags();
  std::vector<std::string> plain;
  std::string listing;  // the flag whose list of words is being read
  bool has_flags = true;
  for (std::string word : words) {
    has_flags = has_flags && word != "--";
    if (!listing.empty() && (!word.starts_with('-') || parse_number(word))) {
      if (plain.back() != listing) plain.push_back(listing);
      plain.push_back(word);
      continue;
    }
    listing.clear();
    const std::string name = word.substr(0, word.find('='));
    for (const auto& [family, flag] : flags) {
      if (!has_flags || name.empty()) break;
      if (name == flag.short_name) word.replace(0, name.size(), flag.name);
      if (name == flag.name && flag.takes == UpstreamFlag::Takes::words) listing = name;
    }
    plain.push_back(word);
  }
  return plain;
}

}  // namespace ingot
