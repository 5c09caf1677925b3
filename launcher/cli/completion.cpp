#include "launcher/cli/completion.h"

#include <set>

#include "models/evaluation/selection.h"
#include "models/recipes.h"

namespace ingot {
namespace {

using Words = std::vector<std::string>;

// Returns "KEY=" for each key of the recipe among the words, or of all recipes if none is named.
Words assignable_keys(const Words& words) {
  const auto named = std::ranges::find_if(words, is_builtin_recipe);
  std::set<std::string> keys;
  for (const std::string& recipe : named == words.end() ? recipe_names() : Words{*named}) {
    for (const std::string& key : builtin_recipe(recipe).keys()) keys.insert(key + "=");
  }
  return {keys.begin(), keys.end()};
}

Words values_for(const std::string& flag, const Words& words) {
  if (flag == "--set") return assignable_keys(words);
  if (flag == "--devices") return {"all", "cpu"};
  if (flag == "--split") return {kSubsetNames.begin(), kSubsetNames.end()};
  return {};
}

Words flags_of(const CLI::App& command) {
  Words flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      if (!option->get_group().empty()) flags.push_back("--" + name);
    }
  }
  return flags;
}

Words candidates_after(const CLI::App& app, const Words& before, bool is_flag) {
  Words names;
  for (const CLI::App* command : app.get_subcommands({})) {
    names.push_back(command->get_name());
    if (before.empty() || before[0] != command->get_name()) continue;
    const CLI::Option* option = command->get_option_no_throw(before.back());
    if (option && option->nonpositional() && option->get_items_expected_max() > 0)
      return values_for(before.back(), before);
    if (is_flag) return flags_of(*command);
    const bool lacks_recipe =
        command->get_option_no_throw("RECIPE") && std::ranges::none_of(before, is_builtin_recipe);
    return lacks_recipe ? recipe_names() : Words();
  }
  if (!before.empty()) return {};
  return is_flag ? flags_of(app) : names;
}

}  // namespace

std::vector<std::string> completions(const CLI::App& app, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  std::string begun = words.back();
  words.pop_back();
  // Bash gives --set=KEY as three words, and the other shells as one.
  std::string flag;
  if (begun == "=") {
    begun.clear();
  } else if (!words.empty() && words.back() == "=") {
    words.pop_back();
  } else if (const size_t sign = begun.find('=');
             begun.starts_with("--") && sign != std::string::npos) {
    flag = words.emplace_back(begun.substr(0, sign)) + '=';
    begun.erase(0, flag.size());
  }
  Words found;
  for (const std::string& word : candidates_after(app, words, begun.starts_with('-'))) {
    if (word.starts_with(begun)) found.push_back(flag + word);
  }
  return found;
}

}  // namespace ingot
