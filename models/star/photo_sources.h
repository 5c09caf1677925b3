// The places where a data set's photographs are looked for, in their order.
#pragma once

#include "models/star/annotated.h"

namespace ingot::star {

class PhotoSources {
 public:
  PhotoSources(const Annotations& annotations, fs::path other_folder)
      : annotations_(annotations), other_folder_(std::move(other_folder)) {}

  // Beside its annotation, else under the data's folder, else under the other one. Refuses a
  // photograph that is missing, or that stands in for a missing one.
  fs::path of(const FaceRecord& face, const fs::path& annotation);

  size_t own_count() { return own().size(); }
  void warn_of_doubts() const;

 private:
  // Each lists its tree when it is first needed.
  const PhotoFinder& own();
  const PhotoFinder& other();

  fs::path search(const FaceRecord& face, const fs::path& annotation);
  void check_sole_claim(const fs::path& photo, const std::string& written);

  const Annotations& annotations_;
  fs::path other_folder_;
  std::optional<PhotoFinder> own_, other_;
  std::map<fs::path, std::string> written_as_;
  std::vector<std::string> borrowers_;
  bool passed_over_other_ = false;
};

}  // namespace ingot::star
