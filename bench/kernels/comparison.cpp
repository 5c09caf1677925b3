#include "bench/kernels/comparison.h"

namespace ingot::bench {
namespace {

// Values that are all but 0, such as what a mask lets through, may be flushed to it.
double root_mean_square(std::span<const float> values) {
  constexpr double kNegligible = 1e-20;
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::max(std::sqrt(squares / double(values.size())), kNegligible);
}

}  // namespace

std::string position_in(const Shape& shape, int64_t index) {
  Shape position(shape.size());
  for (size_t a = shape.size(); a-- > 0; index /= shape[a]) position[a] = index % shape[a];
  return fmt::format("[{}]", fmt::join(position, ", "));
}

double overall_error(const std::string& name, const HostTensor& got, const HostTensor& wanted,
                     DType dtype) {
  const std::span a = got.values<float>(), b = wanted.values<float>();
  double squares = 0;
  for (size_t i = 0; i < b.size(); ++i) squares += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
  const double error = std::sqrt(squares / double(b.size())) / root_mean_square(b);
  const double limit = dtype == DType::bf16 ? 1e-2 : 1e-4;
  if (error <= limit) return error;
  throw WrongKernel(fmt::format("has a relative error of {:.2g} in {}, where the limit is {}",
                                error, name, limit));
}

void check_each_value(const std::string& name, const Shape& shape, const HostTensor& got,
                      const HostTensor& wanted, DType dtype, bool by_token) {
  const std::span a = got.values<float>(), b = wanted.values<float>();
  const double limit = dtype == DType::bf16 ? 2e-2 : 1e-3, overall = root_mean_square(b);
  const auto width = size_t(shape.back());
  size_t wrong = 0, first = 0;
  for (size_t row = 0; row < b.size(); row += width) {
    const double typical =
        std::max(overall, by_token ? root_mean_square(b.subspan(row, width)) : 0);
    for (size_t i = row; i < row + width; ++i) {
      if (std::abs(a[i] - b[i]) <= limit * (std::abs(b[i]) + typical)) continue;
      if (wrong++ == 0) first = i;
    }
  }
  if (wrong == 0) return;
  // A GPU's arithmetic drops a NaN's payload, so the NaN may be an output's or a guard zone's.
  const char* advice = std::isnan(a[first])
                           ? ". Check that it clears what it adds to, and reads only its inputs"
                           : "";
  throw WrongKernel(fmt::format(
      "gets {0} of the {1} values of {2} wrong: {2}{3} is {4:.6g}, and should be {5:.6g}{6}", wrong,
      b.size(), name, position_in(shape, int64_t(first)), a[first], b[first], advice));
}

}  // namespace ingot::bench
