// Fills the trainer's batch with each step's samples, augmented on the device.
#pragma once

#include "layers/read_ahead.h"
#include "models/phtrans/options.h"
#include "models/phtrans/samples.h"
#include "models/phtrans/trainer.h"

namespace ingot::phtrans {

// Each labelled case once, and the rest drawn from the pseudo-labelled ones, in a shuffled order.
// With none of those, the labelled cases take turns.
std::vector<int> epoch_samples(int count, int labelled, int pseudo_labelled, uint64_t seed,
                               int64_t epoch);

// As many samples as fit lie on the device, the labelled ones first. The others are read from the
// cache a few steps ahead, and each is uploaded to a spare slot for its step.
class Batches {
 public:
  Batches(const Samples& samples, const TrainingOptions& options, int samples_per_epoch,
          const Trainer& trainer, Runtime& runtime);

  void prepare(int64_t step);

 private:
  std::span<const int> own_samples(int64_t step);
  void upload(int slot, const Sample& sample) const;
  void upload_slots(int64_t epoch);
  std::function<std::map<int, Sample>()> reader_of_absent_samples(int64_t step);
  Graph augmentation(const TrainingOptions& options, const Trainer& trainer) const;

  const Samples& samples_;
  uint64_t seed_;
  int samples_per_epoch_;
  Shard shard_;
  int steps_per_epoch_;
  int resident_;
  Variable images_, labels_, slots_;
  Program augment_;
  int64_t listed_epoch_ = -1;
  std::map<int64_t, std::vector<int>> orders_;  // of that epoch, and of those that are read ahead
  Prefetcher<std::map<int, Sample>> absent_;    // by slot
};

}  // namespace ingot::phtrans
