// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/star/annotations.h"
#include "models/star/predictor.h"

namespace ingot::star {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Upstream's command-line flags, and their translation.
Upstream upstream_spec();

// Returns the faces that --box or --faces gives for each photograph. With neither flag, every
// photograph has an empty list.
std::map<fs::path, std::vector<FaceRecord>> hints_for(const std::vector<fs::path>& photos,
                                                      const FlagValues& flags,
                                                      const ReadOptions& options);

// Returns the squares from which to search for a hinted face.
Starts starts_of(const FaceRecord& hint, const Photograph& photo, const ReadOptions& options,
                 const Description& description);

void draw_points(Picture& picture, const Points& points, float radius, const Colour& colour);
// Draws each point with its uncertainty ellipse.
void draw_landmarks(Picture& picture, const Landmarks& landmarks, float radius);

// Returns one face's normalised mean error (NME), or infinity in place of NaN.
double face_error(const Points& found, const Points& truth, const Scheme& scheme);

class Scores {
 public:
  Scores(std::vector<double> errors, double threshold);

  double nme() const;
  // Returns the fraction of the faces whose error is at most `error`.
  double share_within(double error) const;
  double failure_rate() const { return 1 - share_within(threshold_); }
  // Returns the area under the cumulative error curve up to the threshold, divided by the
  // threshold. It uses Simpson's rule in steps of 1e-4.
  double auc() const;

  Json metrics() const { return {{"nme", nme()}, {"fr", failure_rate()}, {"auc", auc()}}; }

 private:
  std::vector<double> sorted_;
  double threshold_;
};

}  // namespace ingot::star
