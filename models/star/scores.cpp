#include "models/star/scores.h"

#include <cmath>
#include <numeric>

namespace ingot::star {

double face_error(const Points& found, const Points& truth, const Scheme& scheme) {
  double sum = 0;
  for (size_t i = 0; i < truth.size(); ++i)
    sum += std::hypot(double{found[i].x} - truth[i].x, double{found[i].y} - truth[i].y);
  const double error = sum / double(truth.size()) / scheme.distance(truth);
  return std::isnan(error) ? INFINITY : error;
}

Scores::Scores(std::vector<double> errors, double threshold)
    : sorted_(std::move(errors)), threshold_(threshold) {
  std::ranges::sort(sorted_);
}

double Scores::nme() const {
  return std::reduce(sorted_.begin(), sorted_.end()) / double(sorted_.size());
}

double Scores::share_within(double error) const {
  return double(std::ranges::upper_bound(sorted_, error) - sorted_.begin()) /
         double(sorted_.size());
}

double Scores::auc() const {
  const int64_t steps = 2 * std::llround(threshold_ / 2e-4);
  double sum = 0;
  for (int64_t i = 0; i <= steps; ++i) {
    const int weight = i == 0 || i == steps ? 1 : (i % 2 == 1 ? 4 : 2);
    sum += weight * share_within(threshold_ * double(i) / double(steps));
  }
  return sum / 3 / double(steps);
}

}  // namespace ingot::star
