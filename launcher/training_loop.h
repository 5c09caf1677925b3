// The one training loop. It knows no family and no device.
#pragma once

#include "io/report/metrics_log.h"
#include "models/family.h"

namespace ingot {

struct LoopOptions {
  int64_t log_every;
  double checkpoint_seconds;
  int64_t max_skipped_steps;  // in a row

  explicit LoopOptions(const Settings& settings);
};

class TrainingLoop {
 public:
  // `settings` are stored in each checkpoint.
  TrainingLoop(Task& task, const Runtime& runtime, const LoopOptions& options, Json settings,
               fs::path checkpoint);

  void restore(const ModelFile& checkpoint);
  // Takes the step and any optimizer state of the model that gave the task its weights.
  void continue_from(const ModelFile& pretrained);
  int64_t steps_done() const { return step_; }

  // Trains to the task's last step, and saves. False if a signal ended it sooner, also after
  // saving. Every rank runs it, and only the first has a log and writes.
  bool run(MetricsLog* log);

 private:
  // What has happened since the last record in the log. Checkpoints hold it.
  struct Tally {
    double loss = 0;
    double gradient_norm = 0;
    int64_t steps = 0;
    int64_t skipped = 0;
    int64_t skipped_in_a_row = 0;
  };
  struct Timing {
    double wall_seconds = 0;
    int64_t steps = 0;
    double batch_seconds = 0;  // these two are the device's, for a sample of the steps
    double step_seconds = 0;
  };

  // What depends on a rank's own clock or signals, and must be the same on all.
  struct Decision {
    int64_t burst;
    bool save, stop;
  };

  int64_t burst_end() const;
  void run_burst(int64_t end);
  void count(const StepRecord& record);
  Json take_figures();
  Decision agree(const Decision& own) const;
  void check_ranks_agree() const;
  void save(const MetricsLog& log) const;

  Task& task_;
  ProcessGroup group_;
  LoopOptions options_;
  Json settings_;
  fs::path checkpoint_;
  std::unique_ptr<DeviceTimer> batch_watch_, step_watch_;
  int64_t step_;
  bool restored_ = false;
  int first_format_version_ = ModelFile::kFormatVersion;
  int64_t burst_ = 1;
  Tally tally_;
  Timing timing_;
  StepRecord latest_{};
};

}  // namespace ingot
