#include "models/evaluation/evaluation.h"

#include <cmath>
#include <random>

#include "kernels/core/heartbeat.h"

namespace ingot {
namespace {

constexpr int kResamples = 2000;
constexpr const char* kIntervalEnding = "_ci95";

// Interpolates linearly, as numpy.quantile does.
double quantile(std::span<const double> sorted, double fraction) {
  const double at = fraction * double(sorted.size() - 1);
  const double below = sorted[size_t(at)];
  const double above = sorted[size_t(std::ceil(at))];
  return below == above ? below : std::lerp(below, above, at - std::floor(at));
}

Json listed_cases(const Json& metrics) {
  Json cases = metrics.value("cases", Json::array());
  if (cases.is_array()) return cases;
  Json list = Json::array();
  for (const auto& [name, scores] : cases.items())
    list.emplace_back(Json{{"name", name}}).update(scores);
  return list;
}

}  // namespace

double resampled_mean(std::span<const double> values, std::span<const int> draws) {
  double sum = 0;
  double count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (draws[i] == 0 || std::isnan(values[i])) continue;
    sum += draws[i] * values[i];
    count += draws[i];
  }
  return sum / count;
}

Statistic mean_statistic(std::vector<double> values) {
  return std::bind_front(resampled_mean, std::move(values));
}

std::optional<std::array<double, 2>> bootstrap_interval(const Statistic& statistic,
                                                        std::span<const size_t> groups) {
  const std::set<size_t> distinct(groups.begin(), groups.end());
  const std::vector<size_t> leaders(distinct.begin(), distinct.end());
  if (leaders.size() < 2) return std::nullopt;
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same scores must give the same interval
  std::mt19937_64 generator(0);
  std::vector<double> values;
  for (int resample = 0; resample < kResamples; ++resample) {
    std::vector<int> draws(groups.size());
    for (size_t i = 0; i < leaders.size(); ++i) ++draws[leaders[generator() % leaders.size()]];
    for (size_t i = 0; i < draws.size(); ++i) draws[i] = draws[groups[i]];
    if (const double value = statistic(draws); !std::isnan(value)) values.push_back(value);
    beat();
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return std::array{quantile(values, 0.025), quantile(values, 0.975)};
}

void Evaluation::add_interval() {
  std::map<std::string, CaseId> by_name;
  for (const CaseId& one : selection.cases) by_name.emplace(one.name, one);
  std::vector<CaseId> in_order;
  for (const Json& scored : listed_cases(metrics)) in_order.push_back(by_name[scored.at("name")]);
  const auto interval =
      statistic ? bootstrap_interval(statistic, groups_of(in_order)) : std::nullopt;
  const auto first = metrics.begin();
  Json ordered{{first.key(), first.value()},
               {first.key() + kIntervalEnding, interval ? Json(*interval) : Json()}};
  ordered.update(metrics);
  metrics = std::move(ordered);
}

std::string Evaluation::headline() const {
  const auto first = metrics.begin();
  const auto value = first->get<double>();
  return first.key() + (std::isnan(value) ? " undefined" : fmt::format(" {:.4f}", value));
}

std::string Evaluation::precision() const {
  const size_t count = selection.cases.size();
  std::string text = fmt::format("{} {}{}", count, selection.noun, count == 1 ? "" : "s");
  const Json& interval = metrics.at(metrics.begin().key() + kIntervalEnding);
  if (interval.is_null()) return text;
  return fmt::format("{}, 95% bootstrap interval {:.4f} to {:.4f}", text, interval[0].get<double>(),
                     interval[1].get<double>());
}

Json Evaluation::case_rows() const {
  Json rows = listed_cases(metrics);
  for (Json& row : rows) {
    const Json classes = row.value("classes", Json::object());
    row.erase("classes");
    if (classes.size() < 2) continue;
    for (const auto& [name, scores] : classes.items())
      row[fmt::format("{}/{}", scores.begin().key(), name)] = scores.front();
  }
  return rows;
}

Json Evaluation::score_rows() const {
  Json rows = Json::array();
  for (const Json& scored : listed_cases(metrics)) {
    if (!scored.contains("classes")) rows.push_back(scored);
    const Json classes = scored.value("classes", Json::object());
    for (const auto& [name, scores] : classes.items())
      rows.emplace_back(Json{{"name", scored.at("name")}, {"class", name}}).update(scores);
  }
  return rows;
}

std::vector<Json> all_gather_json(const ProcessGroup& group, const Json& own) {
  std::string bytes;
  Json::to_cbor(own, bytes);
  std::vector<Json> all;
  for (const std::string& other : group.all_gather(bytes)) all.push_back(Json::from_cbor(other));
  return all;
}

}  // namespace ingot
