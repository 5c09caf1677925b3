// The source that nvcc compiles, for the host.
#include "tests/emulated_gpu/hopper.h"
// It has to come second.
#include "kernels/cuda/hopper/plan.cu"  // NOLINT(bugprone-suspicious-include)
