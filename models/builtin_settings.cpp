#include "models/builtin_settings.h"

#include "engine/error.h"
#include "io/text.h"
#include "models/builtin_recipes.h"

namespace ingot {
namespace {

const std::string* builtin_text(const std::string& name) {
  const auto found = builtin_recipes().find(lowercase(name));
  return found == builtin_recipes().end() ? nullptr : &found->second;
}

// A recipe with a `base` holds only its differences from that one.
Json builtin_tree(const std::string& name) {
  const std::string* text = builtin_text(name);
  if (!text) {
    refuse("\"{}\" is neither a recipe nor a file. The nearest recipe is \"{}\", of {}", name,
           nearest_name(name, recipe_names()), fmt::join(recipe_names(), ", "));
  }
  Json tree = parse_yaml(*text, name);
  if (!tree.contains("base")) return tree;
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
  return "unet";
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
  settings.choice("recipe", recipe_names());
  settings.choice("family", recipe_names());
  return settings;
}

void refuse_changes(const Settings& before, const Settings& after,
                    const std::vector<std::string>& free, const std::string& reason) {
  std::vector<std::string> changes;
  for (const std::string& key : before.keys()) {
    const auto frees_it = [&](const std::string& start) {
      return start.ends_with('.') ? key.starts_with(start) : key == start;
    };
    if (before.raw(key) == after.raw(key) || std::ranges::any_of(free, frees_it)) continue;
    changes.push_back(fmt::format("{} from {} to {}", key, to_json_text(before.raw(key)),
                                  to_json_text(after.raw(key))));
  }
  if (!changes.empty())
    refuse("{}, but this changes {}. Leave that as it was, or train a new run", reason,
           short_list(changes));
}

}  // namespace ingot
