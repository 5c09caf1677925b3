// `ingot predict`: a KITTI label file and a picture for each frame.
#pragma once

#include "models/family.h"
#include "models/monouni/detector.h"

namespace ingot::monouni {

std::string to_label_text(std::span<const RoadObject> objects, const Classes& classes);

// Those beside an input, if there are any.
std::vector<fs::path> camera_folders(const fs::path& input);

std::vector<std::string> frame_problems(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request);
std::vector<PredictionJob> detection_jobs(const ModelFile& model, const Settings& settings,
                                          const PredictionRequest& request, Runtime& runtime);

}  // namespace ingot::monouni
