// Float64 scalars that record their arithmetic. A reference is then only a formula, and its
// gradient comes from the chain rule and not from anything that the engine does.
#pragma once

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

namespace ingot::test {

class Real {
 public:
  Real(double constant = 0) : value_(constant) {}  // NOLINT(google-explicit-constructor)
  static Real variable(double value) { return derived(value, {}, 0); }
  static void forget_all() { tape().resize(1); }

  double value() const { return value_; }
  // The derivative of this by every earlier value, for `in`.
  std::vector<double> derivatives() const {
    std::vector<double> result(tape().size());
    result[id_] = 1;
    for (size_t id = id_; id > 0; --id) {
      for (const auto& [source, slope] : tape()[id]) result[source] += result[id] * slope;
    }
    return result;
  }
  double in(const std::vector<double>& derivatives) const { return derivatives[id_]; }

  friend Real operator+(Real a, Real b) { return derived(a.value_ + b.value_, a, 1, b, 1); }
  friend Real operator-(Real a, Real b) { return derived(a.value_ - b.value_, a, 1, b, -1); }
  friend Real operator*(Real a, Real b) {
    return derived(a.value_ * b.value_, a, b.value_, b, a.value_);
  }
  friend Real operator/(Real a, Real b) {
    return derived(a.value_ / b.value_, a, 1 / b.value_, b, -a.value_ / (b.value_ * b.value_));
  }
  friend Real exp(Real a) { return derived(std::exp(a.value_), a, std::exp(a.value_)); }
  friend Real log(Real a) { return derived(std::log(a.value_), a, 1 / a.value_); }
  friend Real erf(Real a) {
    return derived(std::erf(a.value_), a,
                   2 * std::numbers::inv_sqrtpi * std::exp(-a.value_ * a.value_));
  }
  friend Real sqrt(Real a) { return derived(std::sqrt(a.value_), a, 0.5 / std::sqrt(a.value_)); }
  Real& operator+=(Real other) { return *this = *this + other; }

 private:
  struct Edge {
    size_t source;
    double slope;
  };

  // Entry 0 stands for every constant.
  static std::vector<std::array<Edge, 2>>& tape() {
    static std::vector<std::array<Edge, 2>> entries(1);
    return entries;
  }
  static Real derived(double value, Real a, double by_a, Real b = {}, double by_b = 0) {
    Real result(value);
    result.id_ = tape().size();
    tape().push_back({{{a.id_, by_a}, {b.id_, by_b}}});
    return result;
  }

  double value_;
  size_t id_ = 0;
};

}  // namespace ingot::test
