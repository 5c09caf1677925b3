// The files that a prediction will write, checked before it writes any.
#pragma once

#include "models/family.h"

namespace ingot {

class Destinations {
 public:
  // Refuses a path that another source has taken. Gives whether a file is there already.
  bool claim(const fs::path& path, const fs::path& source);
  // Refuses to replace any file unasked.
  void check(const PredictionRequest& request) const;

 private:
  std::map<fs::path, fs::path> source_of_;
  std::vector<std::string> existing_;
};

}  // namespace ingot
