// The files that a prediction will write, checked before it writes any.
#pragma once

#include <functional>
#include <map>

#include "io/files.h"

namespace ingot {

// Returns whether a folder named `own` belongs to a data set when one named `neighbour` lies beside
// it, as labelsTr does beside imagesTr. Both names are in lower case.
using FolderPartners = std::function<bool(const std::string& own, const std::string& neighbour)>;

[[noreturn]] void refuse_replacing_data(const fs::path& file);

struct OutputRequest {
  std::vector<fs::path> inputs;
  fs::path out;
  bool overwrite;
};

class OutputPaths {
 public:
  // Reserves `path` for the result of `source`. Refuses a path that another source has.
  void reserve(const fs::path& path, const fs::path& source);
  // Reserves a path that will be written, and returns whether the file exists already.
  bool claim(const fs::path& path, const fs::path& source);
  bool has(const fs::path& path) const { return source_of_.contains(path); }
  // Refuses if any file claimed since the last check exists and the request does not allow
  // overwriting. If `are_partners` shows the output folder to be part of a data set, it refuses
  // even with that permission.
  void check(const OutputRequest& request, const FolderPartners& are_partners = {});

 private:
  std::map<fs::path, fs::path> source_of_;
  std::vector<std::string> existing_;
};

}  // namespace ingot
