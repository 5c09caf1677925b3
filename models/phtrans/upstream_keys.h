// Upstream's configuration: its defaults, under a YAML file and its parents, under --opts.
#pragma once

#include "io/config/settings.h"

namespace ingot::phtrans {

bool is_upstream_tree(const Json& tree);

class UpstreamKeys {
 public:
  UpstreamKeys();

  void read(const fs::path& file) { read(file, 0); }
  // Keys and values in turn.
  void set_pairs(const std::vector<std::string>& words);
  void set(const std::string& key, const Json& value, const std::string& source);

  bool given(const std::string& key) const;
  const Settings& values() const { return values_; }

 private:
  void read(const fs::path& file, int depth);

  Settings values_;
};

}  // namespace ingot::phtrans
