// Where the user says that the faces are.
#pragma once

#include "models/family.h"
#include "models/star/annotated.h"
#include "models/star/predictor.h"

namespace ingot::star {

// For each photograph. Without boxes or a file of faces, each has an empty list.
std::map<fs::path, std::vector<FaceRecord>> hints_for(const std::vector<fs::path>& photos,
                                                      const FaceHints& hints,
                                                      const ReadOptions& rules);

Starts starts_of(const FaceRecord& hint, const Photograph& photo, const ReadOptions& rules,
                 const Description& description);

}  // namespace ingot::star
