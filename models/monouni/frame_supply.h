// As many training frames as fit the budget lie on the device. The others are decoded a few steps
// ahead, on a thread each.
#pragma once

#include "engine/program.h"
#include "layers/read_ahead.h"
#include "models/monouni/batch.h"
#include "models/monouni/draws.h"

namespace ingot::monouni {

class FrameSupply {
 public:
  // `share` is this rank's, of each batch.
  FrameSupply(std::span<const Frame> frames, const TrainingOptions& options, const Share& share,
              const StoredBatch& batch, const Variable& step_counter, Runtime& runtime);

  // Both fill the batch. The first needs the counter to be at `step`, and waits for the device only
  // if frames must be brought.
  void draw(int64_t step);
  void draw_out_of_turn(int64_t step);

 private:
  static constexpr int kPlannedSteps = 256;
  static constexpr int kStepsAhead = 3;
  using Brought = std::vector<std::span<const std::byte>>;  // for each sample; empty if it is there

  int64_t place_frames(size_t budget);
  void load_resident(const Rank& rank) const;
  std::vector<kernels::Shot> shots_of(int64_t first_step, int steps);
  ReadAhead<Brought>::Job reader_for(int64_t step);
  void fill_batch(int64_t step);

  std::span<const Frame> frames_;
  Share share_;
  Draws draws_;
  std::vector<int> first_objects_;
  std::vector<int64_t> resident_;  // the places of the first frames, and then the end of the last
  int64_t largest_absent_ = 0;     // each sample has this much room after those
  Variable bytes_, objects_, plan_, shots_;
  int64_t planned_ = -1;
  std::optional<Program> take_shots_, make_batch_;
  std::shared_ptr<std::byte> staging_;
  ReadAhead<Brought> ahead_;
};

}  // namespace ingot::monouni
