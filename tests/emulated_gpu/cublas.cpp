// A stand-in for cuBLASLt: D = op(A) op(B), in column-major order.
#include <cublasLt.h>

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>

#include "tests/emulated_gpu/stream.h"

namespace ingot::emulated {
namespace {

struct Layout {
  bool bf16;
  size_t rows, columns;
};

struct Operation {
  bool transpose_a = false;
  bool transpose_b = false;
};

Eigen::MatrixXf operand(const void* data, const Layout& layout, bool transpose) {
  const std::vector<float> values = read_floats(data, layout.rows * layout.columns, layout.bf16);
  const auto stored =
      Eigen::MatrixXf::Map(values.data(), Eigen::Index(layout.rows), Eigen::Index(layout.columns));
  return transpose ? Eigen::MatrixXf(stored.transpose()) : Eigen::MatrixXf(stored);
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace ingot::emulated

using namespace ingot::emulated;

size_t cublasLtGetVersion() { return 130100; }
const char* cublasLtGetStatusName(cublasStatus_t) { return "CUBLAS_STATUS_NOT_INITIALIZED"; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "an emulated error"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, 0); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return create(made, 0);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) {
  return destroy<int>(made);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t made) {
  return destroy<Operation>(made);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  expect(leading == int64_t(rows), "matrices are dense");
  return create(layout, Layout{type == CUDA_R_16BF, rows, columns});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  expect(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F,
         "products are summed in float32, not TF32");
  return create(made, Operation{});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t raw,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  expect(bytes == sizeof(int32_t), "a transposition is an int32_t");
  auto& operation = *reinterpret_cast<Operation*>(raw);
  (name == CUBLASLT_MATMUL_DESC_TRANSA ? operation.transpose_a : operation.transpose_b) =
      *static_cast<const int32_t*>(value) == CUBLAS_OP_T;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void*, size_t bytes) {
  expect(bytes == (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4),
         "a preference has its documented size");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* found, int* count) {
  if (ingot_emulated_controls.libraries_fail) return CUBLAS_STATUS_NOT_INITIALIZED;
  *found = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t raw, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void*,
                              size_t, cudaStream_t stream) {
  const float kept = *static_cast<const float*>(beta);
  expect(*static_cast<const float*>(alpha) == 1 && (kept == 0 || kept == 1) && c == d &&
             c_layout == d_layout,
         "the product is not scaled, and is at most added in place");
  expect((uintptr_t(a) | uintptr_t(b) | uintptr_t(d)) % 256 == 0,
         "matrices have the heuristic's default alignment");
  const auto layout = [](cublasLtMatrixLayout_t handle) {
    return *reinterpret_cast<const Layout*>(handle);
  };
  const auto work = [=, operation = *reinterpret_cast<const Operation*>(raw),
                     first = layout(a_layout), second = layout(b_layout),
                     result = layout(d_layout)] {
    const Eigen::MatrixXf left = operand(a, first, operation.transpose_a);
    const Eigen::MatrixXf right = operand(b, second, operation.transpose_b);
    expect(left.cols() == right.rows() && size_t(left.rows()) == result.rows &&
               size_t(right.cols()) == result.columns && first.bf16 == second.bf16,
           "a product's layouts agree");
    std::vector<float> sums(result.rows * result.columns);
    Eigen::MatrixXf::Map(sums.data(), left.rows(), right.cols()).noalias() = left * right;
    if (kept == 1) {
      std::ranges::transform(sums, read_floats(c, sums.size(), result.bf16), sums.begin(),
                             std::plus());
    }
    write_floats(d, sums, result.bf16);
  };
  enqueue(stream, work, 0.5F);
  return CUBLAS_STATUS_SUCCESS;
}
