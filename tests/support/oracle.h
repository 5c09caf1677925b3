// One training step of an upstream network in float64, as a few figures: see files/README.md.
#pragma once

#include "engine/host_tensor.h"
#include "io/documents.h"

namespace ingot::test {

struct StepResults {
  double loss;
  NamedTensors outputs;  // these two in PyTorch's axis order
  NamedTensors gradients;
  NamedTensors running_statistics = {};
};

class Oracle {
 public:
  // From INGOT_ORACLE_DIR if that is set.
  explicit Oracle(const std::string& stem);

  const Json& at(const char* key) const { return file_.at(key); }
  const Json& config() const { return at("config"); }
  NamedTensors parameters() const;
  HostTensor input(const std::string& name) const {
    return fill(name, file_.at("inputs").at(name));
  }

  // Fails the test unless the results are within the limits for `dtype`, and prints the errors.
  void expect_match(const StepResults& results, DType dtype, double bf16_median_limit = 5e-2) const;

 private:
  std::vector<double> uniform(const std::string& name, size_t count) const;
  HostTensor fill(const std::string& name, const Json& params) const;
  std::vector<double> sorted_errors(const NamedTensors& tensors, const Json& digests,
                                    double floor) const;

  Json file_;
};

// From an activation to PyTorch's axis order.
HostTensor channels_first(const HostTensor& last);
// The reverse, for pictures.
HostTensor channels_last(const HostTensor& first);

// The files that tests read from the repository.
fs::path test_files();

}  // namespace ingot::test
