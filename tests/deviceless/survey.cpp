// Ingot's own cudnn_plans.cpp makes every descriptor. The linker wraps the few calls that need a
// card, and cuDNN gets a description of one instead, as for building plans ahead of time. Nothing
// is executed.
#include "tests/deviceless/survey.h"

#include <algorithm>
#include <sstream>

#include "kernels/cuda/conv/cudnn_descriptor.h"
#include "kernels/cuda/conv/cudnn_plans.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::deviceless {
namespace {

cudnnBackendDescriptor_t described_card = nullptr;
std::vector<cudnnBackendNumericalNote_t> last_notes;  // of the plan that was built last

std::string json_of(const Card& card) {
  std::ostringstream json;
  json << R"({"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],)"
       << R"("deviceName":")" << card.name << '"';
  const std::pair<const char*, int64_t> numbers[]{
      {"deviceVer", 10 * card.compute_capability},
      {"driverVer", CUDART_VERSION},
      {"cudaDeviceId", 0},
      {"pciDeviceId", 0},
      {"isTccDriver", 0},
      {"supportCoopLaunch", 1},
      {"warpSize", 32},
      {"multiProcessorCount", card.processors},
      {"smCountOrigin", 0},
      {"regsPerBlock", 65536},
      {"maxRegistersPerSM", 65536},
      {"maxCtasPerSM", card.blocks_each},
      {"maxThreadsPerBlock", 1024},
      {"maxThreadsPerSM", card.threads_each},
      {"maxSharedMemoryPerBlock", 48 << 10},
      {"maxSharedMemoryPerBlockOptin", card.shared_kib << 10},
      {"oversizedSharedMemoryPerBlock", 0},
      {"reservedSharedMemoryPerBlock", card.compute_capability >= 80 ? 1024 : 0},
      {"totalGlobalMem", int64_t{card.memory_gib} << 30},
      {"memoryBusWidth", card.bus_bits},
      {"l2CacheSize", card.l2_mib << 20},
      {"smClockRateKHz", card.clock_mhz * 1000},
      {"memClockRateKHz", card.memory_mhz * 1000}};
  for (const auto& [key, value] : numbers) json << ",\"" << key << "\":" << value;
  return json.str() + "}";
}

std::vector<cudnnBackendNumericalNote_t> notes_of(cudnnBackendDescriptor_t configuration) {
  const cuda::Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t raw = engine.raw();
  int64_t count = 0;
  cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, static_cast<void*>(&raw));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes))
          .size());
  return notes;
}

bool builds_and_fits(const cuda::Candidate& candidate, const kernels::Convolution& k) try {
  return candidate.build().workspace_bytes <=
         DeviceOptions().workspace_limit + cuda::workspace_allowance(k);
} catch (const std::runtime_error&) {
  return false;
}

Offer offer_for(const cuda::CudnnPlans& plans, const kernels::Convolution& k) {
  using enum cuda::CudnnPlans::List;
  Offer offer;
  for (const auto list : {recommended, fallback}) {
    for (const cuda::Candidate& candidate : plans.candidates(k, list, /*tuned=*/false)) {
      offer.candidates.push_back(candidate.name);
      if (!offer.chosen.empty() || !builds_and_fits(candidate, k)) continue;
      offer.chosen = candidate.name;
      offer.reduces_in_low_precision =
          std::ranges::count(last_notes, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) > 0;
    }
    if (!offer.chosen.empty()) break;
  }
  return offer;
}

std::vector<Offer> survey(const Card& card, const std::vector<kernels::Convolution>& shapes) {
  cuda::Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json_of(card));
  described_card = properties.finalize().raw();
  const cuda::CudnnPlans plans(nullptr, {cudnnGetVersion(), 0, card.compute_capability},
                               /*deterministic=*/true);
  std::vector<Offer> offers;
  offers.reserve(shapes.size());
  for (const kernels::Convolution& k : shapes) offers.push_back(offer_for(plans, k));
  return offers;
}

}  // namespace
}  // namespace ingot::deviceless

ingot::Launch ingot::cuda::prepare_own_kernel(const kernels::KernelCall&, cudaStream_t) {
  throw std::logic_error("no plan is executed here");
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" {

[[gnu::visibility("default")]] ingot::deviceless::Survey* ingot_deviceless_survey =
    ingot::deviceless::survey;

decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;

cudaError_t __wrap_cudaGetLastError() { return cudaSuccess; }
cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t*) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t, cudaStream_t) { return CUDNN_STATUS_SUCCESS; }

// The heuristics and the plan get the card's description in place of a handle.
cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  using namespace ingot::deviceless;
  const auto give_card = [&](cudnnBackendAttributeName_t as) {
    return __real_cudnnBackendSetAttribute(descriptor, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           static_cast<const void*>(&described_card));
  };
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (type == CUDNN_TYPE_HANDLE) return give_card(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
    last_notes = notes_of(*static_cast<const cudnnBackendDescriptor_t*>(values));
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) {
    if (const cudnnStatus_t status = give_card(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)) return status;
  }
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
