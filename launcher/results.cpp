#include "launcher/results.h"

#include <cmath>

#include "io/report/rows.h"

namespace ingot {
namespace {

// Returns a curve for each logged metric, except breakdowns such as "pseudo_dice/liver" and metrics
// that were always 0.
std::vector<Curve> curves_of(const std::vector<Json>& records) {
  std::vector<Curve> curves;
  for (const Json& record : records) {
    for (const auto& [key, value] : record.items()) {
      if (key == "step" || key == "time" || key.find('/') != std::string::npos ||
          !value.is_number() || !std::isfinite(value.get<double>())) {
        continue;
      }
      std::string name = key;
      std::ranges::replace(name, '_', ' ');
      auto curve = std::ranges::find(curves, name, &Curve::name);
      if (curve == curves.end()) curve = curves.insert(curve, {name, {}});
      curve->points.push_back({record.at("step").get<double>(), value.get<double>()});
    }
  }
  std::erase_if(curves, [](const Curve& c) {
    return std::ranges::all_of(c.points, [](auto& p) { return p[1] == 0; });
  });
  // The loss comes first, and then the validation metrics, which have the fewest points.
  if (!curves.empty())
    std::ranges::stable_sort(curves.begin() + 1, curves.end(), {},
                             [](auto& c) { return c.points.size(); });
  return curves;
}

}  // namespace

void write_results(const fs::path& folder, const Evaluation& evaluation,
                   const ReportContents& contents) {
  make_folder(folder);
  Report report;
  report.facts({{"Result", contents.result}, {"Scored", evaluation.precision()}});
  report.warnings(contents.warnings);
  if (!evaluation.class_rows.empty()) report.heading("Scores by class");
  report.table(evaluation.class_rows);
  report.append(evaluation.report);
  report.heading("All cases");
  report.table(evaluation.case_rows());
  if (!contents.log.empty()) {
    report.heading("Training, by step");
    report.charts(curves_of(contents.log));
  }
  report.heading("Details");
  report.facts(contents.facts);
  for (const auto& [title, tree] : contents.listings) report.listing(title, to_yaml_text(tree));
  write_file(folder / kScoresFile, {to_csv_text(evaluation.score_rows())});
  write_file(folder / kReportFile, {report.html(fs::canonical(folder).filename().string())});
}

}  // namespace ingot
