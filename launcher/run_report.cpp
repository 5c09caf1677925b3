#include "launcher/run_report.h"

namespace ingot {
namespace {

// One for each figure in the log, but for breakdowns such as "pseudo_dice/liver" and those that
// were always 0.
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
  // The loss comes first, and then validation's figures, which are the ones with fewer points.
  if (!curves.empty())
    std::ranges::stable_sort(curves.begin() + 1, curves.end(), {},
                             [](auto& c) { return c.points.size(); });
  return curves;
}

}  // namespace

std::string headline(const Evaluation& evaluation) {
  const auto first = evaluation.metrics.begin();
  const auto value = first->get<double>();
  return first.key() + (std::isnan(value) ? " undefined" : fmt::format(" {:.4f}", value));
}

std::string run_report(const RunSummary& run) {
  Report report;
  report.facts(
      {{"Result", fmt::format("{} on {}", headline(run.evaluation),
                              run.validation ? "the held-out cases"
                                             : "the training cases, since none was held out")},
       {"Recipe", run.settings.at("recipe").get<std::string>()},
       {"Data", run.data},
       {"Device", run.device}});
  report.heading("Training, by step");
  report.charts(curves_of(run.records));
  report.append(run.evaluation.report);
  report.heading("Details");
  report.listing("Model", to_yaml_text(run.description));
  report.listing("Settings", to_yaml_text(run.settings));
  return report.html(run.name);
}

}  // namespace ingot
