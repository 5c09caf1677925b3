// Feeds the device with values that the host computes for each step. It uploads a table with many
// steps' rows at once, so that most steps wait for no upload.
#pragma once

#include "engine/program.h"

namespace ingot {

class StepParamsBuffer {
 public:
  // Returns the bytes of one row.
  using Planner = std::function<HostTensor(int64_t row)>;

  StepParamsBuffer(const Variable& target, Planner planner, Runtime& runtime, int max_rows = 256);

  // Copies a row to the target variable. It synchronises only to upload a new table, when the
  // current one is used up or `row` is out of sequence.
  void take(int64_t row);

 private:
  Planner planner_;
  Variable table_, cursor_;
  Program copy_next_row_;
  int64_t next_row_ = 0, end_ = 0;  // the uploaded rows that have not been taken
};

}  // namespace ingot
