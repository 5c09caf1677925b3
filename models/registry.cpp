#include "models/family.h"
#include "models/unet/family.h"

namespace ingot {

const Family& family_named(const std::string& name) {
  static const std::map<std::string, std::shared_ptr<const Family>> registry{
      {"unet", std::make_shared<unet::UnetFamily>()},
  };
  const auto found = registry.find(name);
  if (found == registry.end())
    refuse("this Ingot has no model family \"{}\". Use a newer one", name);
  return *found->second;
}

}  // namespace ingot
