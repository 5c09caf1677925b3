// A model's scores on a data set, and what is made of them in the same way for every family.
#pragma once

#include "engine/distributed/process_group.h"
#include "io/report/report.h"
#include "models/evaluation/selection.h"

namespace ingot {

struct EvaluationRequest {
  fs::path data;
  Subset split;
  fs::path out = {};  // a folder for any predictions that the family writes
};

// A collective that returns every rank's tree, in rank order. It keeps each number's bits.
std::vector<Json> all_gather_json(const ProcessGroup& group, const Json& own);

// Returns a metric for a resample of the cases, given how often each was drawn.
using Statistic = std::function<double(std::span<const int> draws)>;

// Returns the mean of the values that are not NaN, each counted as often as it was drawn.
double resampled_mean(std::span<const double> values, std::span<const int> draws);
Statistic mean_statistic(std::vector<double> values);

// Returns the 95% percentile bootstrap interval, or nothing for fewer than two groups. The cases of
// a group are not independent, so they are drawn together. `groups` is as groups_of gives it.
std::optional<std::array<double, 2>> bootstrap_interval(const Statistic& statistic,
                                                        std::span<const size_t> groups);

struct Evaluation {
  // Adds to `metrics` the headline's interval.
  void add_interval();

  // Formats the headline, as in "dice 0.8512".
  std::string headline() const;
  // Says how many cases were scored, and the headline's interval.
  std::string precision() const;
  // Both return rows as io/report/rows.h takes them. The first has a row for each case, with a
  // column for each class's first metric. The second has a row for each case and class.
  Json case_rows() const;
  Json score_rows() const;

  // The headline comes first. "cases" lists objects with a "name", or maps each name to its object.
  // A case's object may hold one for each of its "classes".
  Json metrics;
  Report report = {};
  Selection selection = {};
  Statistic statistic = {};  // the headline, over the cases in the order of metrics["cases"]
  Json class_rows = Json::array();
};

}  // namespace ingot
