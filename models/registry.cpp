#include "models/deepigeos/family.h"
#include "models/diffusion/family.h"
#include "models/monouni/family.h"
#include "models/phtrans/family.h"
#include "models/star/family.h"
#include "models/unet/family.h"

namespace ingot {
namespace {

const std::map<std::string, std::shared_ptr<const Family>>& registry() {
  static const std::map<std::string, std::shared_ptr<const Family>> families{
      {"anime-diffusion", std::make_shared<diffusion::DiffusionFamily>()},
      {"monouni", std::make_shared<monouni::MonouniFamily>()},
      {"phtrans-coarse", std::make_shared<phtrans::PhtransFamily>(/*fine=*/false)},
      {"phtrans-fine", std::make_shared<phtrans::PhtransFamily>(/*fine=*/true)},
      {"pnet", std::make_shared<deepigeos::DeepIgeosFamily>()},
      {"rnet", std::make_shared<deepigeos::DeepIgeosFamily>()},
      {"star", std::make_shared<star::StarFamily>()},
      {"unet", std::make_shared<unet::UnetFamily>()},
  };
  return families;
}

}  // namespace

const Family& family_named(const std::string& name) {
  const auto found = registry().find(name);
  if (found == registry().end())
    refuse("this Ingot has no model family \"{}\". Use a newer one", name);
  return *found->second;
}

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const auto& [name, family] : registry()) names.push_back(name);
  return names;
}

Configuration read_configuration(const fs::path& file) {
  const Json tree = read_document(file);
  for (const auto& [name, family] : registry()) {
    if (auto translated = family->translate(tree, file)) return *translated;
    if (family->reads_with_flags(tree)) return {.settings = {}, .goes_with_flags = true};
  }
  return {tree};
}

}  // namespace ingot
