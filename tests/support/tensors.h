// Making and comparing tensors in tests.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "engine/tensor_type.h"

namespace ingot::test {

// Every value is exact in bf16, so that all targets get the same input.
inline HostTensor random_tensor(const Shape& shape, std::mt19937& random, float mean = 0,
                                float spread = 1) {
  HostTensor tensor(DType::f32, shape);
  for (float& value : tensor.values<float>()) {
    value = float(Bf16(mean + spread * std::uniform_real_distribution<float>(-1, 1)(random)));
  }
  return tensor;
}

inline HostTensor random_labels(const Shape& shape, std::mt19937& random, int lowest, int highest) {
  HostTensor tensor(DType::i16, shape);
  for (int16_t& label : tensor.values<int16_t>())
    label = int16_t(lowest + random() % (highest - lowest + 1));
  return tensor;
}

inline std::vector<double> as_doubles(const HostTensor& tensor) {
  const auto widened = [](auto values) {
    return std::vector<double>(values.begin(), values.end());
  };
  if (tensor.dtype() == DType::i16) return widened(tensor.values<int16_t>());
  if (tensor.dtype() == DType::i32) return widened(tensor.values<int32_t>());
  if (tensor.dtype() == DType::i64) return widened(tensor.values<int64_t>());
  if (tensor.dtype() == DType::u8) return widened(tensor.values<uint8_t>());
  return widened(tensor.values<float>());
}

inline double relative_error(const std::vector<double>& got, const std::vector<double>& want,
                             double floor = 1e-30) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - want[i]) * (got[i] - want[i]);
    norm += want[i] * want[i];
  }
  return std::sqrt(error) / std::max(std::sqrt(norm), floor);
}

// The L2 error must be within `tolerance` of the L2 norm, and no single error above four times
// `tolerance` of the largest value. NaN fails. `floor` stands in for the size of a tensor of zeros.
inline testing::AssertionResult close(const std::vector<double>& got,
                                      const std::vector<double>& want, double tolerance,
                                      double floor = 1e-30) {
  if (got.size() != want.size())
    return testing::AssertionFailure() << got.size() << " values, not " << want.size();
  double largest = floor;
  size_t worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    largest = std::max(largest, std::abs(want[i]));
    if (std::abs(got[i] - want[i]) > std::abs(got[worst] - want[worst])) worst = i;
  }
  const double relative = relative_error(got, want, floor);
  if (relative <= tolerance && std::abs(got[worst] - want[worst]) <= 4 * tolerance * largest) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "relative error " << relative << " against " << tolerance << "; element " << worst
         << " is " << got[worst] << ", not " << want[worst];
}

}  // namespace ingot::test
