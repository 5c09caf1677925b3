// Feeds a training step. As many samples as fit the budget stay on the device, and the others are
// read a few batches ahead on other threads. Augmentation runs on the device.
#pragma once

#include <deque>

#include "engine/prefetcher.h"
#include "engine/step_params.h"
#include "models/config.h"

namespace ingot {

// Returns a permutation of the cases that depends only on the seed and the epoch.
std::vector<int> epoch_order(int cases, uint64_t seed, int64_t epoch);

// Caches the latest epoch's permutation. It is not thread-safe.
class EpochOrder {
 public:
  EpochOrder(int cases, uint64_t seed) : seed_(seed), order_(cases) {}

  std::span<const int> of(int64_t epoch) {
    if (std::exchange(epoch_, epoch) != epoch)
      order_ = epoch_order(int(order_.size()), seed_, epoch);
    return order_;
  }

 private:
  uint64_t seed_;
  int64_t epoch_ = -1;
  std::vector<int> order_;
};

// A data set as the loader sees it. A sample has one array for each field, such as an image and its
// labels, and all of a sample's arrays have the same number of elements.
struct SampleSource {
  std::string noun;  // for messages
  std::vector<DType> fields;
  std::vector<int64_t> elements;  // of each sample
  // Writes the sample's arrays one after another. Any thread may call it.
  std::function<void(int sample, std::span<std::byte> to)> read;
  int batch_size;  // on this rank
  // Returns the sample at a position in this rank's batch, or -1 for none. It must depend only on
  // its arguments and the seed, so that a resumed run sees the same data.
  std::function<int(int64_t batch, int position)> sampler;
  int64_t alignment = 16;  // of each sample on the device, in elements
  // Whether this rank ever loads the sample. Other samples take no memory on its device.
  std::function<bool(int sample)> is_used = [](int) { return true; };
};

class DataLoader {
 public:
  // Build the loader after the step, because its default budget is half of the memory that is then
  // free. Construction is a collective, and all ranks must pass the same samples.
  DataLoader(SampleSource source, const DataBudget& budget, Runtime& runtime);
  DataLoader(const DataLoader&) = delete;  // its threads refer to it
  DataLoader& operator=(const DataLoader&) = delete;

  // The device memory that holds one field of the samples.
  const Variable& field(int index = 0) const { return fields_.at(index); }
  // Where a sample starts in each field, in elements, while it is at this position in the batch.
  int64_t offset(int sample, int position) const;

  // Before each batch, fills `target` with one record for each position, as `record_of(batch,
  // position)` computes it on the host.
  void feed(const Variable& target, const auto& record_of) {
    feed_rows(target, [record_of, count = source_.batch_size](int64_t batch) {
      std::vector<decltype(record_of(batch, 0))> records(count);
      for (int position = 0; position < count; ++position)
        records[position] = record_of(batch, position);
      return HostTensor::of(records);
    });
  }
  // Before each batch, fills `target` with the bytes that `row_of(batch)` returns.
  void feed_rows(const Variable& target, StepParamsBuffer::Planner row_of) {
    feeds_.emplace_back(target, std::move(row_of), runtime_);
  }
  // Sets the graph that makes the step's inputs from the fields and the fed variables.
  void augment(const Graph& graph) { augment_.emplace(graph, runtime_); }

  // Enqueues the uploads and the augmentation for one batch. It waits for the device only to upload
  // samples that are not resident, or to refill the table of a fed variable.
  void load(int64_t batch);
  // Makes one sample available at position 0, outside the sampler's order.
  void load_sample(int sample) const;

 private:
  static constexpr int kBatchesAhead = 3;
  // The sample at each position of a batch, and its bytes in `staging_` unless it is resident.
  using Staged = std::vector<std::pair<int, const std::byte*>>;

  bool is_resident(int sample) const { return sample + 1 < std::ssize(offsets_); }
  size_t bytes_of(int sample) const { return source_.elements[sample] * element_bytes_; }
  void choose_resident(size_t budget);
  void load_resident() const;
  void upload(int sample, int position, const std::byte* bytes) const;
  Prefetcher<Staged>::Job reader_for(int64_t batch) const;

  SampleSource source_;
  Runtime& runtime_;
  int64_t element_bytes_ = 0;  // summed over the fields
  // The first samples are resident. These are their offsets, followed by the end of the last.
  std::vector<int64_t> offsets_{0};
  // After them, each position in the batch has a slot of this size for any other sample.
  int64_t slot_elements_ = 0;
  std::vector<Variable> fields_;
  std::shared_ptr<std::byte> staging_;
  std::deque<StepParamsBuffer> feeds_;
  std::optional<Program> augment_;
  Prefetcher<Staged> prefetcher_;
};

}  // namespace ingot
