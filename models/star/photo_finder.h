// From the path that an annotation gives to the photograph on this machine.
#pragma once

#include <map>
#include <set>

#include "io/image/photograph.h"

namespace ingot::star {

// What the names of a file and its folders say that it is for.
enum class Part : uint8_t { unsaid, training, validation, test };

Part part_of(const fs::path& relative);

class PhotoFinder {
 public:
  // Of the files, whose paths start with `root`, it keeps the photographs that Ingot did not draw.
  PhotoFinder(fs::path root, const std::vector<fs::path>& files);

  // The photograph whose path ends as `written` does, or the reverse, in any letter case. Each
  // gives an empty path if there is none, and refuses if there are several.
  fs::path find(const std::string& written, const fs::path& annotation) const;
  fs::path find_for_pts(const fs::path& pts) const;

  const fs::path& root() const { return root_; }
  size_t size() const { return photos_.size() / 2; }

 private:
  struct Photo {
    fs::path file;
    std::string folded;  // its path from the root
  };

  std::vector<const Photo*> with_key(const std::string& key) const;
  fs::path nearest_with_photos(fs::path folder) const;
  fs::path only(std::vector<fs::path> found, const fs::path& annotation) const;

  fs::path root_;
  std::multimap<std::string, Photo>
      photos_;  // by stem, and again by folder and stem, in lower case
  std::set<fs::path> folders_;
  std::set<fs::path> above_folders_;
};

}  // namespace ingot::star
