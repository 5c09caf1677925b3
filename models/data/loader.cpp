#include "models/data/loader.h"

#include <numeric>

#include "io/console.h"
#include "io/parallel.h"
#include "io/text.h"
#include "kernels/core/random.h"

namespace ingot {

std::vector<int> epoch_order(int cases, uint64_t seed, int64_t epoch) {
  kernels::Random random(seed, epoch, 0, kernels::Use::case_order);
  std::vector<int> order(cases);
  std::iota(order.begin(), order.end(), 0);
  for (int i = cases - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

DataLoader::DataLoader(SampleSource source, const DataBudget& budget, Runtime& runtime)
    : source_(std::move(source)),
      runtime_(runtime),
      prefetcher_(kBatchesAhead, [this](int64_t batch) { return reader_for(batch); }) {
  for (const DType field : source_.fields) element_bytes_ += int64_t(size_of(field));
  choose_resident(budget.bytes(runtime));
  // The buffers have two axes because an axis must fit in an int.
  constexpr int64_t kRow = 1024;
  const int64_t elements = offsets_.back() + slot_elements_ * source_.batch_size;
  for (const DType field : source_.fields)
    fields_.emplace_back(*runtime.device, TensorType{field, {ceil_div(elements, kRow), kRow}});
  if (slot_elements_ > 0)
    staging_ = runtime.device->allocate_pinned(slot_elements_ * element_bytes_ *
                                               source_.batch_size * (kBatchesAhead + 1));
  load_resident();
}

void DataLoader::choose_resident(size_t budget) {
  int64_t total = 0;
  for (int sample = 0; const int64_t elements : source_.elements) {
    const int64_t padded = round_up(elements, source_.alignment);
    total += padded;
    if (size_t(total * element_bytes_) <= budget) {
      offsets_.push_back(offsets_.back() + (source_.is_used(sample++) ? padded : 0));
    } else {
      slot_elements_ = std::max(slot_elements_, padded);
    }
  }
  if (slot_elements_ == 0) return;
  note("the {}s take {}, and run.data_gb allows {}, so {} of the {} are read for each step",
       source_.noun, format_bytes(double(total * element_bytes_)), format_bytes(double(budget)),
       source_.elements.size() + 1 - offsets_.size(), source_.elements.size());
}

void DataLoader::load_resident() const {
  constexpr size_t kChunkBytes = size_t{128} << 20;
  const int resident = int(offsets_.size()) - 1;
  Progress progress("loading " + source_.noun, resident);
  for (int first = 0, end = 0; first < resident; first = end) {
    for (size_t bytes = 0; end < resident && bytes < kChunkBytes; ++end) bytes += bytes_of(end);
    const auto chunk = runtime_.group.once_per_process([&] {
      std::vector<std::vector<std::byte>> samples(end - first);
      refuse_problems("the data", parallel_check(end - first, [&](int64_t i) {
                        samples[i].resize(bytes_of(first + int(i)));
                        source_.read(first + int(i), samples[i]);
                        progress.advance();
                      }));
      return samples;
    });
    for (int sample = first; sample < end; ++sample)
      if (source_.is_used(sample)) upload(sample, 0, (*chunk)[sample - first].data());
  }
}

int64_t DataLoader::offset(int sample, int position) const {
  return is_resident(sample) ? offsets_[sample] : offsets_.back() + position * slot_elements_;
}

void DataLoader::upload(int sample, int position, const std::byte* bytes) const {
  for (const Variable& field : fields_) {
    const size_t size = source_.elements[sample] * size_of(field.type().dtype);
    field.upload_at(offset(sample, position), {bytes, size});
    bytes += size;
  }
}

Prefetcher<DataLoader::Staged>::Job DataLoader::reader_for(int64_t batch) const {
  Staged staged(source_.batch_size);
  for (int position = 0; position < source_.batch_size; ++position)
    staged[position].first = source_.sampler(batch, position);
  return [this, batch, staged]() mutable {
    refuse_problems("the data", parallel_check(source_.batch_size, [&](int64_t position) {
                      auto& [sample, bytes] = staged[position];
                      if (sample < 0 || is_resident(sample)) return;
                      const int64_t slot =
                          batch % (kBatchesAhead + 1) * source_.batch_size + position;
                      std::byte* to = staging_.get() + slot * slot_elements_ * element_bytes_;
                      source_.read(sample, {to, bytes_of(sample)});
                      bytes = to;
                    }));
    return staged;
  };
}

void DataLoader::load(int64_t batch) {
  for (StepParamsBuffer& feed : feeds_) feed.take(batch);
  if (slot_elements_ > 0) {
    for (int position = 0; const auto& [sample, bytes] : prefetcher_.take(batch)) {
      if (bytes) upload(sample, position, bytes);
      ++position;
    }
  }
  if (augment_) augment_->run();
}

void DataLoader::load_sample(int sample) const {
  if (is_resident(sample)) return;
  std::vector<std::byte> bytes(bytes_of(sample));
  source_.read(sample, bytes);
  upload(sample, 0, bytes.data());
}

}  // namespace ingot
