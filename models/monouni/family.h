// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/monouni/config.h"

namespace ingot::monouni {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Nothing unless it is such a file.
std::optional<Configuration> from_official(const Json& tree, const std::string& source);
// What -e means: to score the file's tester.resume_model.
FlagEffects testing_effects(const fs::path& config);

// Nothing unless it is such a file.
std::optional<Configuration> from_mfast(const Json& tree, const std::string& source);

// In the colours of their classes, with a cross on each front. `scale` is the picture's size over
// the frame's.
void draw_boxes(Picture& picture, const Camera& camera, std::span<const RoadObject> objects,
                float scale = 1);

// The camera is at the bottom, and the grid's lines are 10 m apart. Truths are white.
Picture view_from_above(const Camera& camera, std::span<const RoadObject> ground_truth,
                        std::span<const RoadObject> found);

// Each pixel is the mean of a square of `factor` by `factor`.
Picture shrunk(const Picture& picture, int factor);

std::string to_label_text(std::span<const RoadObject> objects, const Classes& classes);

// Those beside an input, if there are any.
std::vector<fs::path> camera_folders(const fs::path& input);

}  // namespace ingot::monouni
