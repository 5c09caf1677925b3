// SiLU, x σ(x), for one exponential in either direction.
#pragma once

#include "kernels/elementwise/gelu.h"

namespace ingot::kernels {

HOST_DEVICE Float8 logistic(const Float8& x) {
  const Float8 odds = exp_of_negative(where_positive(x, x * -1, x));
  const Float8 larger = reciprocal(odds + 1);
  return where_positive(x, larger, odds * larger);
}

HOST_DEVICE Float8 silu(const Float8& x) { return x * logistic(x); }

HOST_DEVICE Float8 silu_grad(const Float8& dy, const Float8& x) {
  const Float8 gate = logistic(x);
  return dy * gate * (x - x * gate + 1);
}

}  // namespace ingot::kernels
