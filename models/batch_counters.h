// PyTorch's batch norms count their batches, and a state dictionary must hold those counts.
#pragma once

#include "engine/host_tensor.h"

namespace ingot {

constexpr std::string_view kBatchCounter = "num_batches_tracked";

inline NamedTensors with_batch_counters(NamedTensors weights, int64_t steps) {
  HostTensor counter(DType::i64, {});
  counter.values<int64_t>()[0] = steps;
  NamedTensors counters;
  for (const auto& [name, tensor] : weights) {
    if (name.ends_with(".running_mean"))
      counters[name.substr(0, name.rfind('.') + 1).append(kBatchCounter)] = counter;
  }
  weights.merge(counters);
  return weights;
}

inline NamedTensors without_batch_counters(NamedTensors weights) {
  std::erase_if(weights, [](const auto& entry) { return entry.first.ends_with(kBatchCounter); });
  return weights;
}

}  // namespace ingot
