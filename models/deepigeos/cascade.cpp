#include "models/deepigeos/cascade.h"

#include "engine/ops/segmentation/masks.h"
#include "io/digest.h"

namespace ingot::deepigeos {
namespace {

void declare(ParameterStore& store, const Architecture& architecture, int inputs, DType dtype) {
  Graph graph;
  const Variable voxel(TensorType::activation(dtype, 1, {1, 1, 1}, inputs));
  network(Scope(graph, store), graph.read(voxel), architecture);
}

}  // namespace

Cascade::Cascade(const Architecture& last, std::optional<int> pnet_width, ParameterStore& store,
                 Runtime& runtime)
    : runtime_(runtime), last_(last), store_(store), pnet_store_(runtime.dtype) {
  if (pnet_width) {
    declare(pnet_store_, pnet_.emplace(*pnet_width), kProposalInputs, runtime.dtype);
    pnet_store_.allocate(*runtime.device);
  }
  declare(store_, last_, input_channels(), runtime.dtype);
}

NetworkInput Cascade::input(Value image, const ClickSource& clicks) {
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

void Cascade::load(const NamedTensors& tensors) {
  NamedTensors own = tensors;
  if (pnet_) {
    with_context("its P-Net", [&] { pnet_store_.load(under_prefix(tensors, kPnetPrefix)); });
    std::erase_if(own, [](const auto& entry) { return entry.first.starts_with(kPnetPrefix); });
  }
  if (!store_.allocated()) store_.allocate(*runtime_.device);
  store_.load(own);
}

StoredCase::StoredCase(const std::string& name, const Index3& size, float lowest)
    : image(ops::planes_type(1, 1, size)),
      labels(ops::labels_type(1, size)),
      min_intensity(lowest),
      stream(int32_t(Digest().add(name).value())) {}

StoredCase::StoredCase(const std::string& name, const Sample& sample, Device& device)
    : StoredCase(name, sample.size, std::ranges::min(sample.image)) {
  image.allocate(device);
  labels.allocate(device);
  image.upload_at(0, std::as_bytes(std::span(sample.image)));
  labels.upload_at(0, std::as_bytes(std::span(sample.labels)));
}

Value sample_key(uint64_t seed, const StoredCase& stored, Value step) {
  return emit(ops::MakeKey{seed, stored.stream}, step);
}

Value fixed_key(uint64_t seed, const StoredCase& stored, Graph& graph) {
  return sample_key(seed, stored, graph.constant(HostTensor::of<int64_t>({-1})));
}

ClickSource simulated_clicks(const kernels::ClickParams& params, Value labels, Value key) {
  return [=](Value proposal) { return emit(ops::SimulateClicks{params}, proposal, labels, key); };
}

}  // namespace ingot::deepigeos
