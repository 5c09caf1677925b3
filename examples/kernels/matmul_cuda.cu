// A matrix product that is tiled through shared memory, to start from. docs/kernel-bench.md shows
// how to run it.
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <ingot/kernel.h>

namespace {

constexpr int kTile = 16;

// Each block computes one tile of c = a b^T, with a thread for each value.
template <class T>
__global__ void tiled_matmul(const T* a, const T* b, T* c, int m, int n, int k) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile + 1];  // padded, so that a column spans all the banks
  const int row = int(threadIdx.x) / kTile, column = int(threadIdx.x) % kTile;
  const int64_t top = int64_t{blockIdx.x} * kTile, left = int64_t{blockIdx.y} * kTile;

  float sum = 0;
  for (int first = 0; first < k; first += kTile) {
    const int along = first + column;
    a_tile[row][column] = top + row < m && along < k ? float(a[(top + row) * k + along]) : 0;
    b_tile[row][column] = left + row < n && along < k ? float(b[(left + row) * k + along]) : 0;
    __syncthreads();
    for (int i = 0; i < kTile; ++i) sum += a_tile[row][i] * b_tile[column][i];
    __syncthreads();
  }
  if (top + row < m && left + column < n) c[(top + row) * n + left + column] = T(sum);
}

template <class T>
void launch_as(const ingot_matmul& p, const ingot_buffers& buffers) {
  const dim3 blocks((p.m + kTile - 1) / kTile, (p.n + kTile - 1) / kTile);
  auto* const stream = static_cast<cudaStream_t>(buffers.stream);
  tiled_matmul<T><<<blocks, kTile * kTile, 0, stream>>>(
      static_cast<const T*>(buffers.inputs[0]), static_cast<const T*>(buffers.inputs[1]),
      static_cast<T*>(buffers.outputs[0]), p.m, p.n, p.k);
}

int supports(const ingot_problem* problem) {
  return int(problem->op == INGOT_MATMUL && problem->device == INGOT_CUDA &&
             problem->matmul.transpose_b != 0);
}

int launch_tiled(const ingot_problem* problem, const ingot_buffers* buffers) {
  if (problem->dtype == INGOT_BF16) {
    launch_as<__nv_bfloat16>(problem->matmul, *buffers);
  } else {
    launch_as<float>(problem->matmul, *buffers);
  }
  return cudaGetLastError();
}

}  // namespace

INGOT_KERNELS({"tiled", supports, launch_tiled, nullptr});
