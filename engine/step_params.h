// What the host decides for each step, sent many steps at a time so that a step waits for no
// upload.
#pragma once

#include "engine/program.h"

namespace ingot {

class StepParamsBuffer {
 public:
  // Gives the bytes of one row.
  using Planner = std::function<HostTensor(int64_t row)>;

  StepParamsBuffer(const Variable& target, Planner planner, Runtime& runtime, int max_rows = 256);

  // Puts that row in the target. It waits for the device only to send more, or after a jump.
  void take(int64_t row);

 private:
  Planner planner_;
  Variable table_, cursor_;
  Program next_;
  int64_t coming_ = 0, end_ = 0;  // the rows that are on the device, and not yet taken
};

}  // namespace ingot
