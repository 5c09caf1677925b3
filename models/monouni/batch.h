// One rank's samples with their targets, and the ops that make them from frames on the device.
#pragma once

#include "engine/runtime.h"
#include "models/monouni/options.h"

namespace ingot::monouni {

template <class Tensor>
struct BatchOf {
  Tensor image, views, slots, targets, depth_targets, heat;

  std::array<Tensor, 6> parts() const {
    return {image, views, slots, targets, depth_targets, heat};
  }
};
using Batch = BatchOf<Value>;
using StoredBatch = BatchOf<Variable>;

// `frame_samples` say where their objects and pixels lie in the other two.
Batch make_batch(Value frame_samples, Value objects, Value bytes, const TrainingOptions& options,
                 DType dtype);

StoredBatch allocate_batch(int samples, const TrainingOptions& options, const Runtime& runtime);
Batch read_batch(Graph& graph, const StoredBatch& stored);
void write_batch(const Batch& batch, const StoredBatch& stored);

// Never empty, since a variable cannot be.
Variable objects_variable(Device& device, size_t count);

}  // namespace ingot::monouni
