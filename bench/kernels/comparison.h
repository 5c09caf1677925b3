// Decides whether a kernel's result is right.
#pragma once

#include "engine/host_tensor.h"

namespace ingot::bench {

// Its message says what the kernel did, as in "writes past the end of y".
class WrongKernel : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Returns the relative L2 error, and throws WrongKernel if that is too large for `dtype`.
double overall_error(const std::string& name, const HostTensor& got, const HostTensor& wanted,
                     DType dtype);

// Throws WrongKernel if any one value is far off, since in a large tensor a wrong border or tile
// would vanish in the overall error. The message gives the value's index in `shape`.
// The limit scales with the tensor's root mean square or, with `by_token`, with that of the value's
// row along the last axis if that is larger.
void check_each_value(const std::string& name, const Shape& shape, const HostTensor& got,
                      const HostTensor& wanted, DType dtype, bool by_token);

// Formats a flat index as one for each axis.
std::string position_in(const Shape& shape, int64_t index);

}  // namespace ingot::bench
