// A run's figures, kept both in metrics.jsonl and as TensorBoard events.
#pragma once

#include <optional>

#include "io/documents.h"

namespace ingot {

class MetricsLog {
 public:
  // Keeps the records up to `step`. Any after it are from work that a resumed run does again.
  MetricsLog(const fs::path& folder, int64_t step);

  // `figures` maps names to numbers.
  void add(int64_t step, const Json& figures);
  // So that a checkpoint is never ahead of its log.
  void sync() const { lines_->sync(); }

  // Each has "step", "time" and its figures.
  const std::vector<Json>& records() const { return records_; }

 private:
  std::vector<Json> records_;
  std::optional<File> lines_, events_;
};

}  // namespace ingot
