// A stand-in for cuDNN's graph API. It computes whatever the descriptors say, so a wrong dimension,
// stride or pointer gives a wrong result.
#include <cudnn.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "kernels/core/kernel_table.h"
#include "kernels/cpu/conv/algorithms.h"
#include "tests/emulated_gpu/stream.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
  ingot::cpu::ThreadPool pool{0};
};

namespace ingot::emulated {
namespace {

struct Engine {
  float milliseconds;
  int64_t workspace = 0;
  std::vector<cudnnBackendNumericalNote_t> notes = {};
  bool builds = true;
  bool launches = true;
};

// The heuristics list them all, in this order. The first is also the fallback.
const std::vector<Engine>& engines() {
  static const std::vector<Engine> list{
      {9},
      {.milliseconds = 0.1F, .builds = false},
      {0.1F, int64_t{1} << 40},
      {0.1F, 0, {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
      {.milliseconds = 0.1F, .launches = false},
      {2, 0, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
      {3, 4096},
      {1, 512, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
      {0.1F, 0, {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}}};
  return list;
}

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> values = {};
  bool final = false;

  int64_t one(cudnnBackendAttributeName_t name) const { return values.at(name).at(0); }
  // Returns an attribute's spatial values. In 2D, `depth` fills the missing axis.
  Index3 spatial(cudnnBackendAttributeName_t name, int64_t axes, int depth = 1) const {
    const auto end = values.at(name).end();
    return {axes == 3 ? int(end[-3]) : depth, int(end[-2]), int(end[-1])};
  }
  const Descriptor& part(cudnnBackendAttributeName_t name) const;
};

std::set<const Descriptor*>& living() {
  thread_local std::set<const Descriptor*> descriptors;
  return descriptors;
}

const Descriptor& Descriptor::part(cudnnBackendAttributeName_t name) const {
  const auto* other = same_bits<const Descriptor*>(one(name));
  expect(living().contains(other) && other->final,
         "a descriptor's parts are finalized, and outlive it");
  return *other;
}

const Engine& engine_of(const Descriptor& configuration) {
  return engines().at(configuration.one(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
}

struct Tensor {
  int64_t id;
  bool bf16;
  int count, channels;
  int64_t axes;
  Index3 size;

  explicit Tensor(const Descriptor& d)
      : id(d.one(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        bf16(d.one(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16),
        count(int(d.one(CUDNN_ATTR_TENSOR_DIMENSIONS))),
        channels(int(d.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS).at(1))),
        axes(std::ssize(d.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS)) - 2),
        size(d.spatial(CUDNN_ATTR_TENSOR_DIMENSIONS, axes)) {
    const auto stride = [&](const Index3& step) { return flatten(step, size) * channels; };
    std::vector<int64_t> dense{stride({size[0], 0, 0}), 1, stride({1, 0, 0}), stride({0, 1, 0}),
                               channels};
    if (axes == 2) dense.erase(dense.begin() + 2);
    expect(d.values.at(CUDNN_ATTR_TENSOR_STRIDES) == dense, "tensors are dense and channels-last");
    expect(channels % 8 == 0, "channels come in eights, as tensor cores want");
  }
  size_t elements() const { return count * volume(size) * channels; }
};

struct Problem {
  kernels::Convolution shape;
  std::array<Tensor, 3> tensors;  // x, w, y
};

Problem problem_of(const Descriptor& operation) {
  using Pass = kernels::Convolution::Pass;
  const auto read = [&](Pass pass, auto x_name, auto w_name, auto y_name, auto window_name) {
    const Tensor x(operation.part(x_name));
    const Tensor w(operation.part(w_name));
    const Tensor y(operation.part(y_name));
    const Descriptor& d = operation.part(window_name);
    const int64_t axes = d.one(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    const ConvGeometry window{w.size, d.spatial(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axes),
                              d.spatial(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axes, 0),
                              d.spatial(CUDNN_ATTR_CONVOLUTION_DILATIONS, axes)};
    expect(d.one(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
               d.spatial(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, axes, 0) == window.padding &&
               x.axes == axes && w.axes == axes && y.axes == axes &&
               y.size == window.output_size(x.size) && y.count == x.count &&
               w.count == y.channels && w.channels == x.channels && x.bf16 == w.bf16 &&
               x.bf16 == y.bf16,
           "a convolution's descriptors agree");
    return Problem{{pass, DType::f32, window, x.count, x.size, x.channels, y.channels, nullptr,
                    nullptr, nullptr},
                   {x, w, y}};
  };
#define ATTR(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return read(Pass::forward, ATTR(FORWARD_X), ATTR(FORWARD_W), ATTR(FORWARD_Y),
                ATTR(FORWARD_CONV_DESC));
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return read(Pass::dgrad, ATTR(BWD_DATA_DX), ATTR(BWD_DATA_W), ATTR(BWD_DATA_DY),
                ATTR(BWD_DATA_CONV_DESC));
  }
  return read(Pass::wgrad, ATTR(BWD_FILTER_X), ATTR(BWD_FILTER_DW), ATTR(BWD_FILTER_DY),
              ATTR(BWD_FILTER_CONV_DESC));
#undef ATTR
}

void convolve(const Problem& problem, const std::map<int64_t, void*>& pointers, bool wrongly,
              cpu::ThreadPool& pool) {
  std::array<std::vector<float>, 3> data;
  for (size_t i = 0; i < 3; ++i) {
    const Tensor& tensor = problem.tensors[i];
    data[i] = read_floats(pointers.at(tensor.id), tensor.elements(), tensor.bf16);
  }
  kernels::Convolution k = problem.shape;
  if (const size_t source = k.pass == kernels::Convolution::Pass::forward ? 0 : 2; wrongly)
    std::fill_n(data[source].rbegin(), problem.tensors[source].channels, 0.F);
  k.x = data[0].data(), k.w = data[1].data(), k.y = data[2].data();
  // Not Winograd, since tests expect exact sums of integers.
  const Launch launch = kernels::make_launch(
      k.pass == kernels::Convolution::Pass::wgrad ? cpu::im2col_wgrad : cpu::im2col_correlation,
      cpu::Skeletons{{}, pool, cpu::microkernels_for({})}, k);
  std::vector<std::byte> workspace(launch.workspace_bytes);
  launch.enqueue(workspace.data());
  const size_t written = std::array<size_t, 3>{2, 0, 1}[size_t(k.pass)];
  write_floats(pointers.at(problem.tensors[written].id), data[written],
               problem.tensors[written].bf16);
}

int64_t list_engines(const Descriptor& heuristics, Descriptor* const* configurations) {
  const bool fallback = heuristics.one(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  const int64_t count = fallback ? 1 : std::ssize(engines());
  for (int64_t i = 0; i < count; ++i) {
    configurations[i]->values = {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {i}},
                                 {CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
                                  {heuristics.one(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)}}};
    configurations[i]->final = true;
  }
  return count;
}

}  // namespace
}  // namespace ingot::emulated

using namespace ingot::emulated;

size_t cudnnGetVersion() { return ingot_emulated_controls.cudnn_version; }
const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED)
    return "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED";
  return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                              : "CUDNN_STATUS_EXECUTION_FAILED";
}
void cudnnGetLastErrorString(char* message, size_t size) {
  std::snprintf(message, size, "an emulated reason");
}
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return *handle = new cudnnContext, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t on) {
  return handle->stream = on, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  cudaStreamSynchronize(handle->stream);
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  auto* descriptor = new Descriptor{type};
  living().insert(descriptor);
  *made = descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t raw) {
  expect(living().erase(static_cast<Descriptor*>(raw)) == 1, "a descriptor is destroyed once");
  const std::unique_ptr<Descriptor> descriptor(static_cast<Descriptor*>(raw));
  if (descriptor->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && descriptor->final) {
    const Lock lock;
    --ingot_emulated_controls.plans_alive;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t raw,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  auto& descriptor = *static_cast<Descriptor*>(raw);
  expect(!descriptor.final, "a finalized descriptor is read-only");
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                    type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  for (int64_t i = 0; i < count; ++i) {
    descriptor.values[name].push_back(wide ? static_cast<const int64_t*>(elements)[i]
                                           : static_cast<const int32_t*>(elements)[i]);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t raw) {
  auto& descriptor = *static_cast<Descriptor*>(raw);
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const Lock lock;
    ++ingot_emulated_controls.plans_built;
    if (ingot_emulated_controls.libraries_fail) return CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED;
    if (!engine_of(descriptor.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)).builds)
      return CUDNN_STATUS_NOT_SUPPORTED;
    ++ingot_emulated_controls.plans_alive;
  }
  descriptor.final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t raw,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t, int64_t* count,
                                       void* elements) {
  const auto& descriptor = *static_cast<const Descriptor*>(raw);
  expect(descriptor.final, "only a finalized descriptor can be read");
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = list_engines(descriptor, static_cast<Descriptor**>(elements));
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    **static_cast<Descriptor**>(elements) = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, descriptor.values,
                                             true};
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    std::ranges::copy(engine_of(descriptor).notes,
                      static_cast<cudnnBackendNumericalNote_t*>(elements));
    *count = std::ssize(engine_of(descriptor).notes);
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    *count = 0;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(elements) =
        engine_of(descriptor.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)).workspace;
  } else {
    *static_cast<int64_t*>(elements) = descriptor.one(name);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const Descriptor& configuration =
      static_cast<Descriptor*>(plan)->part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Engine& engine = engine_of(configuration);
  if (!engine.launches) return CUDNN_STATUS_EXECUTION_FAILED;
  const Problem problem = problem_of(
      configuration.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS));

  const auto& arguments = *static_cast<const Descriptor*>(pack);
  std::map<int64_t, void*> pointers;
  for (size_t i = 0; i < 3; ++i) {
    const int64_t address = arguments.values.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i);
    expect(address % 16 == 0, "tensors are as aligned as their descriptors say");
    pointers[arguments.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).at(i)] =
        ingot::same_bits<void*>(address);
  }
  void* workspace = ingot::same_bits<void*>(arguments.one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  const bool wrongly =
      configuration.one(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == ingot_emulated_controls.wrong_engine;
  const auto work = [=, floats = engine.workspace / sizeof(float)] {
    convolve(problem, pointers, wrongly, handle->pool);
    // Overwrite the workspace last, to corrupt any result that was wrongly staged inside it.
    if (floats > 0) write_floats(workspace, std::vector<float>(floats, NAN), /*bf16=*/false);
  };
  enqueue(handle->stream, work, engine.milliseconds);
  return CUDNN_STATUS_SUCCESS;
}
