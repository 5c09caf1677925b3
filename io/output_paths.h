// The files that a prediction will write, checked before it writes any.
#pragma once

#include <functional>
#include <map>

#include "io/files.h"

namespace ingot {

// Whether a data set's folder has the name `own` where one named `neighbour` lies beside it, as
// labelsTr does beside imagesTr. Both names are in lower case.
using FolderPartners = std::function<bool(const std::string& own, const std::string& neighbour)>;

[[noreturn]] void refuse_replacing_data(const fs::path& file);

struct OutputRequest {
  std::vector<fs::path> inputs;
  fs::path out;
  bool overwrite;
};

class OutputPaths {
 public:
  // Refuses a path that another source has taken. Gives whether a file is there already.
  bool claim(const fs::path& path, const fs::path& source);
  bool has(const fs::path& path) const { return source_of_.contains(path); }
  // Refuses to replace unasked any file that was claimed since the last check. In a folder that
  // `are_partners` shows to be a data set's own, it refuses even when asked.
  void check(const OutputRequest& request, const FolderPartners& are_partners = {});

 private:
  std::map<fs::path, fs::path> source_of_;
  std::vector<std::string> existing_;
};

}  // namespace ingot
