#include "models/deepigeos/stored_case.h"

#include "io/digest.h"

namespace ingot::deepigeos {

StoredCase::StoredCase(const std::string& name, const Sample& sample,
                       std::function<std::shared_ptr<const MappedTensors>()> opener)
    : image(ops::planes_type(1, 1, sample.size)),
      labels(ops::labels_type(1, sample.size)),
      darkest(std::ranges::min(sample.image)),
      stream(int32_t(Digest().add(name).value())),
      open(std::move(opener)) {}

StoredCase::StoredCase(const std::string& name, const Sample& sample, Device& device)
    : StoredCase(name, sample, nullptr) {
  image.allocate(device);
  labels.allocate(device);
  image.upload_at(0, std::as_bytes(std::span(sample.image)));
  labels.upload_at(0, std::as_bytes(std::span(sample.labels)));
}

void StoredCase::bring() const {
  if (!open) return;
  const auto file = open();
  image.upload_at(0, file->values<std::byte>("image"));
  labels.upload_at(0, file->values<std::byte>("labels"));
}

Value sample_key(uint64_t seed, const StoredCase& stored, Value step) {
  return emit(ops::MakeKey{seed, stored.stream}, step);
}

Value fixed_key(uint64_t seed, const StoredCase& stored, Graph& graph) {
  return sample_key(seed, stored, graph.constant(HostTensor::of<int64_t>({-1})));
}

Clicker simulated_clicks(const kernels::ClickParams& params, Value labels, Value key) {
  return [=](Value proposal) { return emit(ops::SimulateClicks{params}, proposal, labels, key); };
}

}  // namespace ingot::deepigeos
