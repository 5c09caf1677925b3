// One training step of an upstream network in float64, as a few numbers: see files/README.md.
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

// Relative errors of the gradients in bf16. Each oracle's are set from measurement, because
// rounding alone moves some networks' gradients much further than others', in PyTorch too.
struct Bf16Limits {
  double median = 5e-2;
  double norm;        // of every gradient. Zeroing one makes this error 1
  double projection;  // of every gradient, on each of three random vectors
  double noise = 1;   // of a gradient that is zero but for rounding, as a multiple of the floor
};

class Oracle {
 public:
  // From INGOT_ORACLE_DIR if that is set and has the file.
  explicit Oracle(const std::string& stem);

  const Json& at(const char* key) const { return file_.at(key); }
  const Json& config() const { return at("config"); }
  NamedTensors parameters() const;
  HostTensor input(const std::string& name) const {
    return fill(name, file_.at("inputs").at(name));
  }

  // Fails the test unless the results are within the limits for `dtype`, and prints the errors.
  void expect_match(const StepResults& results, DType dtype, const Bf16Limits& bf16_limits) const;

 private:
  std::vector<double> uniform(const std::string& name, size_t count) const;
  HostTensor fill(const std::string& name, const Json& params) const;
  struct Error {
    double norm, projection;

    double worst() const { return std::max(norm, projection); }
  };
  Error error_of(const std::string& name, const HostTensor& tensor, const Json& digest,
                 double floor) const;
  double worst_error(const NamedTensors& tensors, const Json& digests) const;

  Json file_;
};

// From an activation to PyTorch's axis order.
HostTensor channels_first(const HostTensor& last);
// The reverse, for pictures.
HostTensor channels_last(const HostTensor& first);

// The files that tests read from the repository.
fs::path test_files();

}  // namespace ingot::test
