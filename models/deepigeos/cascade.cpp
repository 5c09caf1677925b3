#include "models/deepigeos/cascade.h"

#include "engine/ops/clicks.h"
#include "engine/ops/masks.h"

namespace ingot::deepigeos {
namespace {

constexpr const char* kPnetPrefix = "pnet.";

// Upstream scans (Z, X, Y), and stops long before the result ceases to depend on that.
constexpr kernels::GeodesicRule kUpstreamScan{.axes = {2, 0, 1}};

void declare(ParameterStore& store, const Architecture& architecture, int inputs, DType dtype) {
  Graph graph;
  const Variable voxel(TensorType::activation(dtype, 1, {1, 1, 1}, inputs));
  network(Scope(graph, store), graph.read(voxel), architecture);
}

}  // namespace

Cascade::Cascade(const Architecture& last, std::optional<int> pnet_width, Runtime& runtime)
    : runtime_(runtime), last_(last), store_(runtime.dtype), pnet_store_(runtime.dtype) {
  if (pnet_width) {
    declare(pnet_store_, pnet_.emplace(*pnet_width), kProposalInputs, runtime.dtype);
    pnet_store_.allocate(*runtime.device);
  }
  declare(store_, last_, input_channels(), runtime.dtype);
}

NetworkInput Cascade::input(Value image, const Clicker& clicks) {
  const Value standard = emit(ops::Standardise{}, image);
  const Value channel = emit(ops::Interleave{runtime_.dtype}, standard);
  if (!pnet_) return {channel};

  const Value proposal =
      emit(ops::ArgMax{}, network(Scope(*image.graph, pnet_store_), channel, *pnet_));
  const Value maps =
      emit(ops::Standardise{}, emit(ops::Geodesic{kUpstreamScan}, image, clicks(proposal)));
  return {emit(ops::RefinementInput{runtime_.dtype}, standard, proposal, maps), proposal};
}

Value Cascade::logits(Value channels, Value key) {
  return network(Scope(*channels.graph, store_), channels, last_, key);
}

void Cascade::initialise(uint64_t seed) const {
  store_.initialise(seed);
  if (pnet_) pnet_store_.initialise(seed);
}

NamedTensors Cascade::save() const {
  NamedTensors tensors = store_.save();
  if (pnet_) tensors.merge(with_prefix(pnet_store_.save(), kPnetPrefix));
  return tensors;
}

void Cascade::load(const NamedTensors& tensors) {
  NamedTensors own = tensors;
  if (pnet_) {
    about("its P-Net", [&] { load_pnet(under_prefix(tensors, kPnetPrefix)); });
    std::erase_if(own, [](const auto& entry) { return entry.first.starts_with(kPnetPrefix); });
  }
  if (!store_.allocated()) store_.allocate(*runtime_.device);
  store_.load(own);
}

}  // namespace ingot::deepigeos
