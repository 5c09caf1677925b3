// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/star/annotations.h"
#include "models/star/predictor.h"

namespace ingot::star {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

std::vector<UpstreamFlag> star_flags();
FlagEffects effects_of(const GivenFlags& flags);

// For each photograph. Without boxes or a file of faces, each has an empty list.
std::map<fs::path, std::vector<FaceRecord>> hints_for(const std::vector<fs::path>& photos,
                                                      const FlagValues& flags,
                                                      const ReadOptions& rules);

Starts starts_of(const FaceRecord& hint, const Photograph& photo, const ReadOptions& rules,
                 const Description& description);

void draw_points(Picture& picture, const Points& points, float radius, const Colour& colour);
// Each point, with its ellipse.
void draw_landmarks(Picture& picture, const Landmarks& landmarks, float radius);

double face_error(const Points& found, const Points& truth, const Scheme& scheme);

class Scores {
 public:
  Scores(std::vector<double> errors, double threshold);

  double nme() const;
  // Of the faces whose error is at most this.
  double share_within(double error) const;
  double failure_rate() const { return 1 - share_within(threshold_); }
  // Under `share_within` up to the threshold, and over that, by Simpson's rule in steps of 1e-4.
  double auc() const;

  Json metrics() const { return {{"nme", nme()}, {"fr", failure_rate()}, {"auc", auc()}}; }

 private:
  std::vector<double> sorted_;
  double threshold_;
};

}  // namespace ingot::star
