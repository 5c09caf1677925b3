#include "kernels/cuda/conv/cublas_plans.h"

#include <algorithm>

namespace ingot::cuda {

// This is outside the unnamed namespace, where it would hide the other overloads of `explain`.
static Cause explain(cublasStatus_t status) {
  return {std::string(cublasLtGetStatusName(status)) + ": " + cublasLtGetStatusString(status),
          status == CUBLAS_STATUS_ALLOC_FAILED};
}

namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;
using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// NVIDIA recommends this much workspace for Hopper, and older GPUs need less.
constexpr size_t kUsefulWorkspace = size_t{32} << 20;
constexpr int kAlgorithms = 4;

Layout column_major(DType dtype, int64_t rows, int64_t columns) {
  cublasLtMatrixLayout_t layout = nullptr;
  INGOT_CHECK(cublasLtMatrixLayoutCreate(&layout, dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F,
                                         rows, columns, rows));
  return Layout(layout);
}

// To cuBLASLt, which is column-major, x is [inputs, voxels], w is [inputs, outputs] and y is
// [outputs, voxels]. The passes are then y = w' x, x = w y and w = x y'.
class Product {
 public:
  explicit Product(const Convolution& k) : pass_(k.pass) {
    const int64_t voxels = k.samples * volume(k.size);
    layouts_ = {column_major(k.dtype, k.padded_inputs(), voxels),
                column_major(pass_ == Pass::wgrad ? DType::f32 : k.dtype, k.padded_inputs(),
                             k.padded_outputs()),
                column_major(k.dtype, k.padded_outputs(), voxels)};
    cublasLtMatmulDesc_t operation = nullptr;
    INGOT_CHECK(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation_.reset(operation);
    if (pass_ == Pass::dgrad) return;
    const int32_t transposed = CUBLAS_OP_T;
    INGOT_CHECK(cublasLtMatmulDescSetAttribute(
        operation,
        pass_ == Pass::forward ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB,
        &transposed, sizeof transposed));
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms(cublasLtHandle_t handle,
                                                          uint64_t workspace) const {
    cublasLtMatmulPreference_t preference = nullptr;
    INGOT_CHECK(cublasLtMatmulPreferenceCreate(&preference));
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    INGOT_CHECK(cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace));
    const uint32_t in_float = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;  // for split-K reductions
    INGOT_CHECK(cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &in_float, sizeof in_float));

    std::vector<cublasLtMatmulHeuristicResult_t> found(kAlgorithms);
    int count = 0;
    const auto [a, b, d] = operands();
    INGOT_CHECK(cublasLtMatmulAlgoGetHeuristic(
        handle, operation_.get(), layouts_[a].get(), layouts_[b].get(), layouts_[d].get(),
        layouts_[d].get(), preference, kAlgorithms, found.data(), &count));
    found.resize(count);
    return found;
  }

  void enqueue(cublasLtHandle_t handle, const cublasLtMatmulHeuristicResult_t& algorithm,
               const Convolution& k, std::byte* workspace, cudaStream_t stream) const {
    const std::array data{k.x, k.w, k.y};
    const auto [a, b, d] = operands();
    const float one = 1;
    const float kept = k.accumulates ? 1 : 0;
    INGOT_CHECK(cublasLtMatmul(handle, operation_.get(), &one, data[a], layouts_[a].get(), data[b],
                               layouts_[b].get(), &kept, data[d], layouts_[d].get(), data[d],
                               layouts_[d].get(), &algorithm.algo, workspace,
                               algorithm.workspaceSize, stream));
  }

 private:
  // The two factors and the result, as indices into (x, w, y).
  Index3 operands() const {
    return std::array{Index3{1, 0, 2}, Index3{1, 2, 0}, Index3{0, 2, 1}}[size_t(pass_)];
  }

  Pass pass_;
  std::array<Layout, 3> layouts_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
};

}  // namespace

CublasPlans::CublasPlans(cudaStream_t stream, size_t workspace_limit)
    : stream_(stream), workspace_limit_(std::min(workspace_limit, kUsefulWorkspace)) {
  cublasLtHandle_t handle = nullptr;
  INGOT_CHECK(cublasLtCreate(&handle));
  handle_.reset(handle);
}

std::vector<Candidate> CublasPlans::candidates(const Convolution& shape) const try {
  if (!shape.window.pointwise()) return {};
  const auto product = std::make_shared<const Product>(shape);
  std::vector<Candidate> result;
  for (const auto& algorithm : product->algorithms(handle_.get(), workspace_limit_)) {
    const auto enqueue = [product, algorithm, handle = handle_.get(), stream = stream_](
                             const Convolution& k, std::byte* workspace) {
      product->enqueue(handle, algorithm, k, workspace, stream);
    };
    result.push_back({"cublaslt-" + std::to_string(result.size() + 1),
                      [plan = Plan{algorithm.workspaceSize, enqueue}] { return plan; }});
  }
  return result;
} catch (const std::runtime_error& error) {
  return {Candidate::failed("cublaslt", error)};  // cuDNN may still have a plan
}

}  // namespace ingot::cuda
