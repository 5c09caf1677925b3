#include "models/family.h"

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
