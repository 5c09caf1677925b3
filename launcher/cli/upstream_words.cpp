#include "launcher/cli/upstream_words.h"

#include "io/text.h"

namespace ingot {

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
  std::string listing;  // the flag whose words these are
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
