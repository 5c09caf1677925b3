// The settings that all families for 3D segmentation share.
#pragma once

#include "io/text.h"
#include "models/config.h"
#include "models/segmentation/patient_rule.h"
#include "models/segmentation/scan.h"

namespace ingot::segmentation {

struct MetricConfig {
  static MetricConfig from(Schema& schema) {
    return {schema.declare("metric.tolerance_mm", Schema::kFreeOnResume).optional_number(0, 1e3),
            schema.declare("metric.lesion_iou", Schema::kFreeOnResume).number(0, 1)};
  }

  // The NSD tolerance. Empty for `auto`, which uses each organ's own.
  std::optional<double> tolerance_mm;
  double lesion_iou;  // the least IoU at which a lesion counts as found
};

struct VolumeConfig : BaseConfig {
  using BaseConfig::BaseConfig;

  ReadOptions read_options(int channels, const std::string& orientation = {}) const {
    return {channels, ignore_header_mismatch, resample_sheared, orientation};
  }

  // Empty for fold=all, which trains on every case.
  std::optional<int> fold = fold_index(schema["fold"]);
  bool ignore_header_mismatch = schema["data.ignore_header_mismatch"].flag();
  bool resample_sheared = schema.declare("data.resample_sheared", Schema::kTransient).flag();
  PatientRule patient{schema.declare("data.patient", Schema::kLocal)};
  MetricConfig metric = MetricConfig::from(schema);

 private:
  static std::optional<int> fold_index(const Setting& fold) {
    if (fold.value.is_string() && same_name(fold.text(), "all")) return std::nullopt;
    if (!fold.value.is_number()) fold.reject("a number from 0 up, or all");
    return fold.integer(0, 9999);
  }
};

}  // namespace ingot::segmentation
