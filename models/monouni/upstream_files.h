// What each upstream leaves in a run's folder, beside Ingot's own files.
#pragma once

#include "models/model.h"

namespace ingot::monouni {

class UpstreamFiles {
 public:
  // With an empty folder it writes nothing.
  UpstreamFiles(const Settings& settings, fs::path folder, std::function<ModelFile()> model);

  void at_start() const;
  // Its snapshots are whole checkpoints, which upstream's `resume_model` goes on from.
  void after_epoch(int64_t epochs_done, const std::function<ModelFile()>& checkpoint) const;
  void on_best(const Json& coco_figures) const;
  void at_end(double best_mean_precision) const;

 private:
  bool is_mfast() const { return !folder_.empty() && !mfast_name_.empty(); }
  void write(const fs::path& name, ModelFile model) const;

  Json settings_;
  fs::path folder_;
  std::function<ModelFile()> model_;
  int64_t snapshot_every_;
  std::string mfast_name_, data_name_;
};

}  // namespace ingot::monouni
