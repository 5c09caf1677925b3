// The one table that checks every op. op_table_test.cpp runs each row on each target.
#pragma once

#include <random>

#include "tests/engine/references.h"

namespace ingot::test {

struct OpInput {
  HostTensor values;
  Layout layout = Layout::dense;
  bool in_compute_type = false;
  bool has_gradient = false;
};

struct OpCase {
  std::string name;
  std::vector<OpInput> inputs;
  std::function<Value(const std::vector<Value>&, DType)> build;
  std::function<reference::Tensor(const std::vector<reference::Tensor>&)> expected;
  int roundings = 1;  // how often a value is stored, and so rounded, on its way
};

const std::vector<OpCase>& op_table();
// Its rows that have files of their own.
std::vector<OpCase> landmark_rows();
std::vector<OpCase> face_rows();
std::vector<OpCase> detection_rows();
std::vector<OpCase> diffusion_rows();
std::vector<OpCase> frame_rows();
std::vector<OpCase> transformer_rows();
std::vector<OpCase> unet_rows();
std::vector<OpCase> whole_sample_rows();

}  // namespace ingot::test
