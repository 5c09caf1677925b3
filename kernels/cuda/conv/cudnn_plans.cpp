#include "kernels/cuda/conv/cudnn_plans.h"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/conv/cudnn_descriptor.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::cuda {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;

constexpr size_t kMaxConfigurations = 64;
// Engine 0 takes any shape with no workspace, so the heuristics list it even where it is very slow.
constexpr int64_t kGeneralEngine = 0;
constexpr std::array<int64_t, 3> kTensorIds{'x', 'w', 'y'};

// A 2D convolution is described without a depth axis, because cuDNN has far more 2D engines.
struct Axes {
  int first;

  explicit Axes(const Convolution& k)
      : first(int(k.size[0] == 1 && k.window.kernel[0] == 1 && k.window.padding[0] == 0)) {}
  std::vector<int64_t> of(const Index3& values) const {
    return {values.begin() + first, values.end()};
  }
};

// cuDNN lists axes as (n, c, d, h, w): channels-last shows only in the strides.
Descriptor tensor(int64_t id, const Convolution& k, int64_t count, const Index3& size,
                  int64_t channels) {
  std::vector<int64_t> dimensions = Axes(k).of(size);
  std::vector<int64_t> strides(dimensions.size());
  std::exclusive_scan(dimensions.rbegin(), dimensions.rend(), strides.rbegin(), channels,
                      std::multiplies<>());
  dimensions.insert(dimensions.begin(), {count, channels});
  strides.insert(strides.begin(), {volume(size) * channels, 1});
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           k.dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dimensions)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .finalize();
}

Descriptor geometry(const ConvGeometry& window, const Axes& axes) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{3 - axes.first})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes.of(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes.of(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes.of(window.dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes.of(window.stride))
      .finalize();
}

Descriptor operation(const Convolution& k) {
  struct Names {
    cudnnBackendDescriptorType_t type;
    Descriptor::Name x, w, y, geometry, alpha, beta;
  };
#define ATTR(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
  constexpr std::array<Names, 3> kByPass{{
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, ATTR(FORWARD_X), ATTR(FORWARD_W),
       ATTR(FORWARD_Y), ATTR(FORWARD_CONV_DESC), ATTR(FORWARD_ALPHA), ATTR(FORWARD_BETA)},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, ATTR(BWD_DATA_DX),
       ATTR(BWD_DATA_W), ATTR(BWD_DATA_DY), ATTR(BWD_DATA_CONV_DESC), ATTR(BWD_DATA_ALPHA),
       ATTR(BWD_DATA_BETA)},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, ATTR(BWD_FILTER_X),
       ATTR(BWD_FILTER_DW), ATTR(BWD_FILTER_DY), ATTR(BWD_FILTER_CONV_DESC), ATTR(BWD_FILTER_ALPHA),
       ATTR(BWD_FILTER_BETA)},
  }};
#undef ATTR
  const Names& names = kByPass[size_t(k.pass)];
  const auto [x, w, y] = kTensorIds;
  return Descriptor(names.type)
      .set(names.x, tensor(x, k, k.samples, k.size, k.padded_inputs()))
      .set(names.w, tensor(w, k, k.padded_outputs(), k.window.kernel, k.padded_inputs()))
      .set(names.y, tensor(y, k, k.samples, k.output_size(), k.padded_outputs()))
      .set(names.geometry, geometry(k.window, Axes(k)))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.F)
      .finalize();
}

std::vector<Descriptor> configurations(cudnnHandle_t handle, const Convolution& k,
                                       cudnnBackendHeurMode_t mode) {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation(k))
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                               .finalize();
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                    .finalize();

  std::vector<Descriptor> found;
  std::array<cudnnBackendDescriptor_t, kMaxConfigurations> raw{};
  for (auto& slot : raw) {
    slot = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).raw();
    found.back().keep(heuristics);
  }
  const auto filled = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                     std::span<cudnnBackendDescriptor_t>(raw));
  found.erase(found.begin() + std::ssize(filled), found.end());
  return found;
}

Descriptor engine_of(const Descriptor& configuration) {
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t raw = engine.raw();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(&raw, 1));
  return engine;
}

bool acceptable(const Descriptor& engine, DType dtype, bool deterministic) {
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> space{};
  const auto notes = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                std::span<cudnnBackendNumericalNote_t>(space));
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype == DType::f32) ||  // means TF32
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
  });
}

bool compiles_at_run_time(const Descriptor& engine) {
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> space{};
  const auto notes = engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                std::span<cudnnBackendBehaviorNote_t>(space));
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

// cuDNN's fast engines write wgrad in the type of their inputs. A bf16 result is therefore staged
// at the front of the workspace, and then cast to float32.
struct Execution {
  cudnnHandle_t handle;
  cudaStream_t stream;
  Descriptor plan;
  size_t staged_bytes;

  void operator()(const Convolution& k, std::byte* workspace) const {
    const std::array<void*, 3> pointers{k.x, staged_bytes > 0 ? workspace : k.w, k.y};
    const Descriptor arguments =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                 static_cast<void*>(workspace + staged_bytes))
            .finalize();
    INGOT_CHECK(cudnnBackendExecute(handle, plan.raw(), arguments.raw()));
    if (staged_bytes == 0) return;
    const kernels::CastToFloat widen{k.dtype, k.filter_elements() / kernels::kChannelPack,
                                     static_cast<float*>(k.w), workspace};
    prepare_own_kernel({widen}, stream).enqueue(nullptr);
  }
};

// Throws if the engine refuses the shape, which can happen even though the heuristics listed it.
Plan build(cudnnHandle_t handle, cudaStream_t stream, const Convolution& shape,
           const Descriptor& configuration) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  // This attribute is deprecated, but its replacement is meant for building plans without the GPU.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
#pragma GCC diagnostic pop
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).finalize();

  const bool staged = shape.pass == Pass::wgrad && shape.dtype != DType::f32;
  const size_t staged_bytes =
      staged ? round_up(size_t(shape.filter_elements()) * size_of(shape.dtype), size_t{256}) : 0;
  return {staged_bytes + size_t(plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)),
          Execution{handle, stream, plan, staged_bytes}};
}

}  // namespace

CudnnPlans::CudnnPlans(cudaStream_t stream, const Platform& platform, bool deterministic)
    : stream_(stream), platform_(platform), deterministic_(deterministic) {
  if (platform.cudnn_version < kOldestCudnn) {
    throw std::runtime_error(
        "cuDNN " + version_text(platform.cudnn_version) +
        " is too old: versions 9.8 to 9.14 can silently miscompute 16-bit 3D convolutions. Put "
        "cuDNN 9.15 or later first on LD_LIBRARY_PATH, or use --devices cpu");
  }
  cudnnHandle_t handle = nullptr;
  INGOT_CHECK(cudnnCreate(&handle));
  handle_.reset(handle);
  INGOT_CHECK(cudnnSetStream(handle, stream));
}

std::vector<Candidate> CudnnPlans::candidates(const Convolution& k, List list, bool tuned) const {
  const bool fallback = list == List::fallback;
  const std::string prefix = fallback ? "cudnn-fallback" : "cudnn";
  std::vector<Candidate> result;
  int rank = 0;
  const auto add_from = [&](cudnnBackendHeurMode_t mode) {
    try {
      for (const Descriptor& configuration : configurations(handle_.get(), k, mode)) {
        ++rank;
        const Descriptor engine = engine_of(configuration);
        const int64_t index = engine.get_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
        const bool general = mode == CUDNN_HEUR_MODE_FALLBACK || index == kGeneralEngine;
        if (general != fallback || !acceptable(engine, k.dtype, deterministic_) ||
            is_banned(index, k.pass, Axes(k).first == 0, platform_) ||
            (!tuned && compiles_at_run_time(engine))) {
          continue;
        }
        result.push_back({prefix + "-" + std::to_string(rank) + "-engine-" + std::to_string(index),
                          std::bind_front(build, handle_.get(), stream_, k, configuration)});
      }
    } catch (const std::runtime_error& error) {
      result.push_back(Candidate::failed(prefix, error));
    }
  };
  if (fallback) add_from(CUDNN_HEUR_MODE_FALLBACK);
  add_from(CUDNN_HEUR_MODE_A);
  return result;
}

}  // namespace ingot::cuda
