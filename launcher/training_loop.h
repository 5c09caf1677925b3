// The one training loop. It knows no family and no device.
#pragma once

#include <mutex>

#include "io/report/metrics_log.h"
#include "launcher/train.h"
#include "models/training/trainer.h"

namespace ingot {

// Held around each callback, so that no two run at once.
std::recursive_mutex& callback_mutex();

class TrainingLoop {
 public:
  TrainingLoop(Trainer& trainer, fs::path checkpoint, const Callbacks& callbacks = {});

  void restore(const ModelFile& checkpoint);
  int64_t steps_done() const { return step_; }

  // Trains until the plan's last step or until should_stop, and then saves. Every rank runs it, and
  // only the first has a log and writes.
  void run(MetricsLog* log);

 private:
  // Sums and counts since the last log record. Checkpoints store them.
  struct RunningMetrics {
    double loss = 0;
    double gradient_norm = 0;
    int64_t steps = 0;
    int64_t skipped = 0;
    int64_t skipped_in_a_row = 0;
  };
  struct Timing {
    double wall_seconds = 0;
    int64_t steps = 0;
    double load_seconds = 0;  // these two are device times, from each burst's last micro-batch
    double step_seconds = 0;
  };

  // Choices that depend on a rank's own clock or signals, so the ranks must agree on them.
  struct Decision {
    int64_t burst;
    bool save, stop;
  };

  int64_t burst_end() const;
  void run_burst(int64_t end);
  void add_record(const StepRecord& record);
  Json take_metrics();
  Decision agree(const Decision& own) const;
  void check_ranks_agree() const;
  void save(const MetricsLog& log) const;

  Trainer& trainer_;
  const RunPlan& plan_;
  ProcessGroup group_;
  Callbacks callbacks_;  // empty on all but the first rank of each process

  fs::path checkpoint_;
  std::unique_ptr<DeviceTimer> load_timer_, step_timer_;
  int64_t step_ = 0;
  bool restored_ = false;
  int first_format_version_ = ModelFile::kFormatVersion;
  int64_t burst_ = 1;
  RunningMetrics running_;
  Timing timing_;
  StepRecord latest_{};
};

}  // namespace ingot
