// A run's metrics, written both to metrics.jsonl and as TensorBoard events.
#pragma once

#include <optional>

#include "io/documents.h"

namespace ingot {

class MetricsLog {
 public:
  // Drops the folder's records after `step`, since a resumed run repeats those steps.
  MetricsLog(const fs::path& folder, int64_t step);

  // `metrics` maps names to numbers.
  void add(int64_t step, const Json& metrics);
  // Call this before saving a checkpoint, so that the checkpoint is never ahead of the log.
  void sync() const { lines_->sync(); }

  // Each record has "step", "time" and that step's metrics.
  const std::vector<Json>& records() const { return records_; }

 private:
  std::vector<Json> records_;
  std::optional<File> lines_, events_;
};

}  // namespace ingot
