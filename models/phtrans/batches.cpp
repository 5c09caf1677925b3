#include "models/phtrans/batches.h"

#include "engine/ops/augment/warp.h"
#include "engine/ops/variables.h"
#include "io/console.h"

namespace ingot::phtrans {
namespace {

constexpr int kStepsAhead = 4;

int resident_count(const Samples& samples, const TrainingOptions& options, const Runtime& runtime) {
  return int(std::min<size_t>(samples.trained(),
                              options.data_budget.bytes(runtime) / samples.bytes_of_each()));
}

TensorType store_type(DType dtype, int slots, const Samples& samples) {
  return ops::labels_type(slots, samples.description().architecture.size()).with_dtype(dtype);
}

}  // namespace

std::vector<int> epoch_samples(int count, int labelled, int pseudo_labelled, uint64_t seed,
                               int64_t epoch) {
  kernels::Random random(seed, epoch, 0, kernels::Use::epoch_filling);
  const int first_turn = random.below(labelled);
  std::vector<int> samples = epoch_order(count, seed, epoch);
  for (int& place : samples) {
    place = place < labelled || pseudo_labelled == 0 ? (first_turn + place) % labelled
                                                     : labelled + random.below(pseudo_labelled);
  }
  return samples;
}

Batches::Batches(const Samples& samples, const TrainingOptions& options, int samples_per_epoch,
                 const Trainer& trainer, Runtime& runtime)
    : samples_(samples),
      seed_(options.seed),
      samples_per_epoch_(samples_per_epoch),
      shard_(trainer.shard),
      steps_per_epoch_(samples_per_epoch / shard_.total),
      resident_(resident_count(samples, options, runtime)),
      images_(*runtime.device,
              store_type(DType::f32, resident_ + (resident_ < samples.trained() ? shard_.count : 0),
                         samples)),
      labels_(*runtime.device, images_.type().with_dtype(DType::u8)),
      slots_(*runtime.device, {DType::i32, {steps_per_epoch_, shard_.count}}),
      augment_(augmentation(options, trainer), runtime),
      absent_(kStepsAhead, [this](int64_t step) { return reader_of_absent_samples(step); }) {
  if (resident_ < samples.trained())
    note("{} of the {} samples fit run.data_gb, and the rest are read from the cache for each step",
         resident_, samples.trained());
  Progress progress("loading sample", resident_);
  for (int index = 0; index < resident_; ++index) {
    upload(index, samples.get(index));
    progress.advance();
  }
}

void Batches::prepare(int64_t step) {
  if (const int64_t epoch = step / steps_per_epoch_; std::exchange(listed_epoch_, epoch) != epoch)
    upload_slots(epoch);
  if (resident_ < samples_.trained()) {
    for (const auto& [slot, sample] : absent_.take(step)) upload(slot, sample);
  }
  augment_.run();
}

std::span<const int> Batches::own_samples(int64_t step) {
  const int64_t epoch = step / steps_per_epoch_;
  std::vector<int>& order = orders_[epoch];
  if (order.empty())
    order = epoch_samples(samples_per_epoch_, samples_.labelled(), samples_.pseudo_labelled(),
                          seed_, epoch);
  return std::span(order).subspan(step % steps_per_epoch_ * shard_.total + shard_.first,
                                  shard_.count);
}

void Batches::upload(int slot, const Sample& sample) const {
  const int64_t first = slot * volume(images_.type().size());
  images_.upload_at(first, sample.image.bytes());
  labels_.upload_at(first, sample.labels.bytes());
}

void Batches::upload_slots(int64_t epoch) {
  orders_.erase(epoch - 1);
  std::vector<int32_t> slots;
  for (int step = 0; step < steps_per_epoch_; ++step) {
    for (int spare = resident_; const int index : own_samples(epoch * steps_per_epoch_ + step))
      slots.push_back(index < resident_ ? index : spare++);
  }
  slots_.upload(HostTensor::of(slots, slots_.type().shape));
}

std::function<std::map<int, Sample>()> Batches::reader_of_absent_samples(int64_t step) {
  const std::span<const int> own = own_samples(step);
  return [this, indices = std::vector(own.begin(), own.end())] {
    std::map<int, Sample> absent;
    for (int spare = resident_; const int index : indices) {
      if (index >= resident_) absent[spare++] = samples_.get(index);
    }
    return absent;
  };
}

Graph Batches::augmentation(const TrainingOptions& options, const Trainer& trainer) const {
  Graph graph;
  kernels::WarpParams params = options.warp;
  params.first_sample = shard_.first;
  const Value step = graph.read(trainer.optimizer.step_counter());
  Value image = emit(ops::WarpSamples{params}, step, graph.read(slots_), graph.read(images_),
                     graph.read(labels_));
  graph.write(emit(ops::ExtraResult{trainer.labels.type()}, image), trainer.labels);
  for (const auto& [transform, probability] : options.intensities) {
    if (probability > 0)
      image = emit(ops::AugmentSlices{{transform, probability, params.seed, params.in_plane,
                                       params.first_sample}},
                   image, step);
  }
  graph.write(emit(ops::ToChannelsLast{trainer.image.type().dtype}, image), trainer.image);
  return graph;
}

}  // namespace ingot::phtrans
