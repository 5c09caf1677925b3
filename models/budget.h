// How much memory a run may spend on its data: the settings run.memory_gb and run.data_gb.
#pragma once

#include "engine/runtime.h"
#include "io/config/settings.h"

namespace ingot {

// Of the host, for preparing cases and for predicting one.
class HostBudget {
 public:
  explicit HostBudget(const Settings& settings);

  // Refuses a job that alone is over a budget that the user set. So do the next two.
  void check(const std::string& job, size_t bytes) const;
  // How many of a job that needs `bytes` may run at once.
  int workers(const std::string& job, size_t bytes, int most) const;
  // What a job may take, if it needs `least` and could use `wanted`.
  size_t grant(const std::string& job, size_t least, size_t wanted) const;

  std::optional<size_t> stated() const { return stated_; }

 private:
  std::optional<size_t> stated_;
};

// For preprocessed cases that stay on the device. The rest are read from the cache for each step.
class DataBudget {
 public:
  explicit DataBudget(const Settings& settings);

  // By default half of what is free now, which ranks on the CPU share.
  size_t bytes(const Runtime& runtime) const;

 private:
  HostBudget host_;
  std::optional<size_t> stated_;
};

}  // namespace ingot
