#include "io/config/schema.h"

#include "engine/error.h"
#include "io/text.h"

namespace ingot {

const Setting& Schema::declare(const std::string& key, unsigned roles) {
  roles_[key] |= roles;
  return (*this)[key];
}

void Schema::declare_section(const std::string& section, unsigned roles) {
  for (const Setting& setting : *this) {
    if (setting.key.starts_with(section + '.')) roles_[setting.key] |= roles;
  }
}

bool Schema::has_role(const std::string& key, unsigned roles) const {
  return roles_.contains(key) && (roles_.at(key) & roles) != 0;
}

void Schema::refuse_changes(const Settings& before, const Settings& after, Role free,
                            const std::string& reason) const {
  std::vector<std::string> changes;
  for (const Setting& was : before) {
    const Setting& now = after[was.key];
    if (was.value == now.value || has_role(was.key, free)) continue;
    if (free == kFreeOnResume && has_role(was.key, kMovable) &&
        was.text().empty() == now.text().empty())
      continue;
    changes.push_back(
        fmt::format("{} from {} to {}", was.key, to_json_text(was.value), to_json_text(now.value)));
  }
  if (!changes.empty())
    refuse("{}, but this changes {}. Leave that as it was, or train a new run", reason,
           short_list(changes));
}

}  // namespace ingot
