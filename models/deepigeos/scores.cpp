#include "models/deepigeos/scores.h"

namespace ingot::deepigeos {
namespace {

using kernels::MaskScore;

struct Metric {
  const char* name;
  MaskScore::Lane sum, count;
};

constexpr std::array<Metric, 3> kMetrics{{{"dice", MaskScore::kDice, MaskScore::kHasDice},
                                          {"iou", MaskScore::kIou, MaskScore::kHasIou},
                                          {"assd", MaskScore::kAssd, MaskScore::kHasAssd}}};

}  // namespace

void ScoreSums::add(const HostTensor& lanes) {
  std::ranges::transform(sums_, lanes.values<float>(), sums_.begin(), std::plus<>());
}

Json ScoreSums::means() const {
  Json result;
  for (const auto& [name, sum, count] : kMetrics) result[name] = mean(sum, count);
  return result;
}

Json ScoreSums::undefined() const {
  Json result;
  for (const auto& [name, sum, count] : kMetrics)
    result[name] = int64_t(sums_[MaskScore::kCases] - sums_[count]);
  return result;
}

Json ScoreSums::figures(const std::string& prefix) const {
  Json result;
  const Json left_out = undefined();
  for (const auto& [name, sum, count] : kMetrics) {
    result[prefix + name] = mean(sum, count);
    result[prefix + name + "/undefined_cases"] = left_out[name];
  }
  return result;
}

}  // namespace ingot::deepigeos
