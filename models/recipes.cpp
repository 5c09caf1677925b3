#include "models/recipes.h"

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

// The text of each file in recipes/, by name. The build generates the entries.
std::map<std::string, std::string>& builtin_recipes() {
  static std::map<std::string, std::string> recipes{
#include "recipes.inc"
  };
  return recipes;
}

constexpr const char* kCommonSettings =
#include "common_settings.inc"
    ;

const std::string* builtin_text(const std::string& name) {
  const auto found = builtin_recipes().find(lowercase(name));
  return found == builtin_recipes().end() ? nullptr : &found->second;
}

// A recipe with a `base` holds only its differences from that recipe. Any other takes its `run`
// section from recipes/common/run.yaml.
Json builtin_tree(const std::string& name) {
  const std::string* text = builtin_text(name);
  if (!text) {
    refuse("\"{}\" is neither a recipe nor a file. The nearest recipe is \"{}\", of {}", name,
           nearest_name(name, recipe_names()), fmt::join(recipe_names(), ", "));
  }
  Json tree = parse_yaml(*text, name);
  if (!tree.contains("base")) {
    Json run = parse_yaml(kCommonSettings, "recipes/common/run.yaml").at("run");
    run.update(tree.value("run", Json::object()));
    tree["run"] = run;
    return tree;
  }
  Json whole = builtin_tree(tree["base"].get<std::string>());
  tree.erase("base");
  whole.merge_patch(tree);
  return whole;
}

}  // namespace

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const auto& [name, text] : builtin_recipes()) names.push_back(name);
  return names;
}

bool is_builtin_recipe(const std::string& name) { return builtin_text(name) != nullptr; }

Settings builtin_recipe(const std::string& name) { return Settings(builtin_tree(name)); }

std::string recipe_in(const Json& tree) {
  for (const char* key : {"recipe", "family"}) {
    const Json* name = find_member(tree, key);
    if (name && name->is_string()) return name->get<std::string>();
  }
  return kDefaultRecipe;
}

Settings stored_settings(const Json& tree, const std::string& source) {
  if (!find_member(tree, "family"))
    refuse("{}: does not hold a run's settings. Check the path", source);
  Settings settings = with_context(source, [&] { return builtin_recipe(recipe_in(tree)); });
  // Format 1, which has no data.orientation, stored the default of false for data.reorient.
  Json current = tree;
  if (const Json* data = find_member(tree, "data");
      data && data->is_object() && !data->contains("orientation"))
    current["data"].erase("reorient");
  settings.override_with(current, source);
  settings["recipe"].choice(recipe_names());
  settings["family"].choice(recipe_names());
  return settings;
}

void register_recipe(const std::string& name, const std::string& yaml) {
  builtin_recipes()[lowercase(name)] = yaml;
}

void keep_earlier_defaults(const Settings& before, Settings& after) {
  const Json then_and_now{{"augmentation.rotation_degrees", {0.3927, 22.5}},
                          {"data.resample_sheared", {false, true}},
                          {"depth.focal", {{2250, 2800}, "auto"}},
                          {"finetuning.eta", {nullptr, 1}},
                          {"network.slots", {50, "auto"}},
                          {"plan.configuration", {"3d_fullres", "auto"}},
                          {"plan.memory_gb", {8, "auto"}},
                          {"resume_pretrained", {false, true}},
                          {"seed", {0, 1111}}};
  const auto keep = [&](const std::string& key) {
    after.override_with({{key, before[key].value}}, before[key].source);
  };
  for (const auto& [key, values] : then_and_now.items()) {
    if (!after.has(key) || after[key].value != values[1]) continue;
    // A null old default matches any value.
    const bool was_default = values[0].is_null() || before[key].value == values[0];
    if (was_default && (after[key].is_default() || key == "resume_pretrained")) keep(key);
  }
  for (const char* key : kMirroringKeys) {
    if (after.has(key) && after[key].is_default() && !before["pretrained"].text().empty())
      keep(key);
  }
}

}  // namespace ingot
