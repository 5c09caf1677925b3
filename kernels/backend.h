// Each register.cpp is compiled once for the CPU and once for CUDA. This header names the back end
// that the current compilation is for.
#pragma once

#include "kernels/core/kernel_table.h"

#ifdef INGOT_CUDA_SOURCE
#include "kernels/cuda/skeletons.cuh"
namespace ingot::kernels {
using Backend = cuda::Skeletons;
}
#else
#include "kernels/cpu/skeletons.h"
namespace ingot::kernels {
using Backend = cpu::Skeletons;
}
#endif
