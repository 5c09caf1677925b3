#include "models/deepigeos/cascade.h"

#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"

namespace ingot::deepigeos {
namespace {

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
  if (!pnet_) return {emit(ops::ToChannelsLast{runtime_.dtype}, emit(ops::Standardise{}, image))};
  const Proposed proposed = propose(image);
  return {refinement_input(proposed, clicks(proposed.mask)), proposed.mask};
}

Proposed Cascade::propose(Value image) {
  const Value standardised = emit(ops::Standardise{}, image);
  const Value channel = emit(ops::ToChannelsLast{runtime_.dtype}, standardised);
  return {image, standardised,
          emit(ops::ArgMax{}, network(Scope(*image.graph, pnet_store_), channel, *pnet_))};
}

Value Cascade::refinement_input(const Proposed& proposed, Value clicks) const {
  const Value maps =
      emit(ops::Standardise{}, emit(ops::Geodesic{kUpstreamScan}, proposed.image, clicks));
  return emit(ops::RefinementInput{runtime_.dtype}, proposed.standardised, proposed.mask, maps);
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
    with_context("its P-Net", [&] { load_pnet(under_prefix(tensors, kPnetPrefix)); });
    std::erase_if(own, [](const auto& entry) { return entry.first.starts_with(kPnetPrefix); });
  }
  if (!store_.allocated()) store_.allocate(*runtime_.device);
  store_.load(own);
}

}  // namespace ingot::deepigeos
