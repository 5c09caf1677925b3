// The normalised mean error of each face, and what is made of those. All are fractions.
#pragma once

#include "models/star/scheme.h"

namespace ingot::star {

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

  Json figures() const { return {{"nme", nme()}, {"fr", failure_rate()}, {"auc", auc()}}; }

 private:
  std::vector<double> sorted_;
  double threshold_;
};

}  // namespace ingot::star
