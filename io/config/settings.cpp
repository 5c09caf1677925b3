#include "io/config/settings.h"

#include <set>
#include <sstream>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

void for_leaves(const Json& tree, const std::string& prefix, const auto& visit) {
  for (const auto& [name, value] : tree.items()) {
    if (!value.is_object()) {
      visit(prefix + name, value);
    } else if (value.empty()) {
      visit(prefix + name, Json());
    } else {
      for_leaves(value, prefix + name + ".", visit);
    }
  }
}

// Converts quoted numbers, which forms and spreadsheets write, to real ones.
Json unquoted(Json value) {
  if (value.is_array()) {
    for (Json& item : value) item = unquoted(std::move(item));
  }
  if (!value.is_string()) return value;
  const Json number = Json::parse(value.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  return number.is_number() ? number : value;
}

bool in_range(const Json& value, double lowest, double highest) {
  return value.is_number() && value.get<double>() >= lowest && value.get<double>() <= highest;
}

// 2e3 and 2000.0 are whole numbers too.
bool whole(const Json& value) { return value.get<double>() == std::floor(value.get<double>()); }

}  // namespace

Settings::Settings(const Json& defaults) {
  for_leaves(defaults, "",
             [&](const std::string& key, const Json& value) { entries_.push_back({key, value}); });
}

void Settings::override_with(const Json& tree, const std::string& source) {
  if (!tree.is_object() && !tree.is_null()) {
    refuse("{}: does not hold settings. Write one \"key: value\" on each line", source);
  }
  std::set<std::string> seen;
  for_leaves(tree, "", [&](const std::string& key, const Json& value) {
    const auto known =
        std::ranges::find_if(entries_, [&](const Setting& e) { return same_name(e.key, key); });
    if (known != entries_.end()) {
      if (!seen.insert(known->key).second)
        refuse("{}: sets {} twice. Keep one of them", source, known->key);
      *known = {known->key, unquoted(value), source};
      return;
    }
    const auto inside = std::ranges::find_if(entries_, [&](const Setting& e) {
      return same_name(e.key.substr(0, e.key.find('.')), key);
    });
    if (inside == entries_.end()) {
      refuse("{}: \"{}\" is not a setting. The nearest is \"{}\"", source, key,
             nearest_name(key, keys()));
    }
    if (!value.is_null()) {  // a section whose lines are all commented out is null
      refuse("{}: \"{}\" is a section. Set a key inside it, such as \"{}\"", source, key,
             inside->key);
    }
  });
}

Json Settings::tree() const {
  Json result = Json::object();
  for (const Setting& e : entries_) {
    // A JSON pointer would take a key such as 9999999999 for an array index, so walk the parts.
    Json* node = &result;
    std::istringstream parts(e.key);
    for (std::string part; std::getline(parts, part, '.');) node = &(*node)[part];
    *node = e.value;
  }
  return result;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> result;
  std::ranges::transform(entries_, std::back_inserter(result), &Setting::key);
  return result;
}

bool Settings::has(const std::string& key) const {
  return std::ranges::find(entries_, key, &Setting::key) != entries_.end();
}

const Setting& Settings::operator[](const std::string& key) const {
  const auto found = std::ranges::find(entries_, key, &Setting::key);
  require(found != entries_.end(), "the recipe has no setting {}", key);
  return *found;
}

void Setting::reject(const std::string& expected) const {
  refuse("{}: {} is {}, but must be {}", source, key, to_json_text(value), expected);
}

bool Setting::is_auto() const {
  return value.is_string() && same_name(value.get<std::string>(), "auto");
}

bool Setting::flag() const {
  const std::string word =
      lowercase(value.is_string() ? value.get<std::string>() : to_json_text(value));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  reject("true or false");
}

std::string Setting::text() const {
  if (value.is_array()) reject("text");
  if (value.is_null()) return {};
  return value.is_string() ? value.get<std::string>() : value.dump();
}

int64_t Setting::whole_number(int64_t lowest, int64_t highest) const {
  if (!in_range(value, double(lowest), double(highest)) || !whole(value)) {
    reject(fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return value.get<int64_t>();
}

double Setting::number(double lowest, double highest) const {
  if (!in_range(value, lowest, highest))
    reject(fmt::format("a number from {} to {}", lowest, highest));
  return value.get<double>();
}

std::vector<double> Setting::numbers(double lowest, double highest) const {
  if (!value.is_array() || !std::ranges::all_of(value, [&](const Json& item) {
        return in_range(item, lowest, highest);
      })) {
    reject(fmt::format("a list, such as [a, b], of numbers from {} to {}", lowest, highest));
  }
  return value.get<std::vector<double>>();
}

std::vector<int> Setting::integers(int lowest, int highest) const {
  const std::vector<double> values = numbers(lowest, highest);
  if (!std::ranges::all_of(value, whole)) reject("a list of whole numbers");
  return {values.begin(), values.end()};
}

int Setting::choice(const std::vector<std::string>& options) const {
  for (int i = 0; value.is_string() && i < std::ssize(options); ++i) {
    if (same_name(value.get<std::string>(), options[i])) return i;
  }
  reject(fmt::format("one of {}", fmt::join(options, ", ")));
}

std::optional<bool> Setting::optional_flag() const {
  return is_auto() ? std::nullopt : std::optional(flag());
}

std::optional<int> Setting::optional_integer(int lowest, int highest) const {
  return is_auto() ? std::nullopt : std::optional(integer(lowest, highest));
}

std::optional<double> Setting::optional_number(double lowest, double highest) const {
  return is_auto() ? std::nullopt : std::optional(number(lowest, highest));
}

}  // namespace ingot
