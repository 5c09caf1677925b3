// The source that nvcc compiles, for the host.
#include "tests/emulated_gpu/simt.h"
// It has to come second.
#include "kernels/cuda/trial/trial.cu"  // NOLINT(bugprone-suspicious-include)
