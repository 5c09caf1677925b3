// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/monouni/detector.h"

namespace ingot::monouni {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// These translate the configuration files of MonoUNI's official code and of M-fast. Each returns
// nothing for a file of another kind.
std::optional<Configuration> from_official(const Json& tree, const std::string& source);
std::optional<Configuration> from_mfast(const Json& tree, const std::string& source);
// Translates upstream's -e flag, which scores the model in the file's tester.resume_model.
FlagEffects testing_effects(const fs::path& config);

// Draws each object's 3D box in its class's colour, with a cross on its front face. `scale` is the
// picture's size divided by the frame's.
void draw_boxes(Picture& picture, const Camera& camera, std::span<const RoadObject> objects,
                float scale = 1);

// Draws a bird's-eye view, with the camera at the bottom, a 10 m grid and the ground truth in
// white.
Picture view_from_above(const Camera& camera, std::span<const RoadObject> ground_truth,
                        std::span<const RoadObject> detections);

std::string to_label_text(std::span<const RoadObject> objects, const Classes& classes);

// Returns the paths of the calib and denorm folders that belong to an input.
std::vector<fs::path> camera_folders(const fs::path& input);

}  // namespace ingot::monouni
