#include "models/monouni/frame_supply.h"

#include "engine/ops/detection/frames.h"
#include "io/console.h"
#include "io/text.h"
#include "models/photo_threads.h"

namespace ingot::monouni {
namespace {

constexpr int64_t kFramesLoadedAtOnce = 32;

}  // namespace

FrameSupply::FrameSupply(std::span<const Frame> frames, const TrainingOptions& options,
                         const Share& share, const StoredBatch& batch, const Variable& step_counter,
                         Runtime& runtime)
    : frames_(frames),
      share_(share),
      draws_(frames, options, share.total),
      plan_(*runtime.device, ops::shots_type(int64_t{kPlannedSteps} * share.count)),
      shots_(*runtime.device, ops::shots_type(share.count)),
      ahead_(kStepsAhead, [this](int64_t step) { return reader_for(step); }) {
  Device& device = *runtime.device;
  // The ranks of a process decode the frames together, and so must keep the same ones.
  const auto budget = runtime.rank.share([&] { return options.data_budget.bytes(runtime); });
  bytes_ = Variable(device, {DType::u8, {place_frames(*budget) / 16, 16}});
  if (largest_absent_ > 0)
    staging_ = device.allocate_pinned(largest_absent_ * share.count * (kStepsAhead + 1));
  load_resident(runtime.rank);

  std::vector<RoadObject> objects;
  for (const Frame& frame : frames) {
    first_objects_.push_back(int(objects.size()));
    objects.insert(objects.end(), frame.objects.begin(), frame.objects.end());
  }
  objects_ = objects_variable(device, objects.size());
  objects_.upload_at(0, std::as_bytes(std::span(objects)));

  Graph take;
  take.write(emit(ops::TakeShots{share.count}, take.read(plan_), take.read(step_counter)), shots_);
  take_shots_.emplace(take, runtime);
  Graph make;
  write_batch(
      make_batch(make.read(shots_), make.read(objects_), make.read(bytes_), options, runtime.dtype),
      batch);
  make_batch_.emplace(make, runtime);
}

int64_t FrameSupply::place_frames(size_t budget) {
  resident_ = {0};
  int64_t total = 0;
  for (const Frame& frame : frames_) {
    total += frame.bytes();
    if (size_t(total) <= budget) {
      resident_.push_back(total);
    } else {
      largest_absent_ = std::max(largest_absent_, frame.bytes());
    }
  }
  if (largest_absent_ > 0) {
    note("the frames take {}, and run.data_gb allows {}, so the rest are decoded for each step",
         format_bytes(double(total)), format_bytes(double(budget)));
  }
  return resident_.back() + largest_absent_ * share_.count;
}

void FrameSupply::load_resident(const Rank& rank) const {
  const int64_t count = std::ssize(resident_) - 1;
  Progress progress("loading frame", count);
  // Processes may keep different numbers, and each meeting takes them all.
  for (int64_t first = 0; first < std::ssize(frames_); first += kFramesLoadedAtOnce) {
    const int64_t start = std::min(first, count);
    const int64_t end = std::min(first + kFramesLoadedAtOnce, count);
    const auto group = rank.share([&] {
      std::vector<std::byte> bytes(resident_[end] - resident_[start]);
      if (bytes.empty()) return bytes;
      refuse_problems("the data", for_photos(end - start, [&](int64_t i) {
                        frames_[start + i].read_into(
                            std::span(bytes).subspan(resident_[start + i] - resident_[start]));
                      }));
      return bytes;
    });
    bytes_.upload_at(resident_[start], *group);
    progress.advance(end - start);
  }
}

std::vector<kernels::Shot> FrameSupply::shots_of(int64_t first_step, int steps) {
  std::vector<kernels::Shot> shots;
  for (int64_t step = first_step; step < first_step + steps; ++step) {
    for (int sample = 0; sample < share_.count; ++sample) {
      const auto [index, canvas] = draws_.at(step, share_.first + sample);
      const Frame& frame = frames_[index];
      kernels::Shot& shot = shots.emplace_back(shot_of(frame, canvas));
      shot.first_object = first_objects_[index];
      shot.pixels_at = index + 1 < std::ssize(resident_)
                           ? resident_[index]
                           : resident_.back() + sample * largest_absent_;
      if (!frame.files.depths.empty()) shot.depths_at = shot.pixels_at + frame.depths_offset();
    }
  }
  return shots;
}

ReadAhead<FrameSupply::Brought>::Job FrameSupply::reader_for(int64_t step) {
  std::vector<int> drawn(share_.count);
  for (int i = 0; i < share_.count; ++i) drawn[i] = draws_.at(step, share_.first + i).frame;
  return [this, step, drawn] {
    Brought brought(drawn.size());
    refuse_problems("the data", for_photos(share_.count, [&](int64_t sample) {
                      if (drawn[sample] + 1 < std::ssize(resident_)) return;
                      const Frame& frame = frames_[drawn[sample]];
                      const int64_t room = step % (kStepsAhead + 1) * share_.count + sample;
                      const std::span to(staging_.get() + room * largest_absent_, frame.bytes());
                      frame.read_into(to);
                      brought[sample] = to;
                    }));
    return brought;
  };
}

void FrameSupply::fill_batch(int64_t step) {
  if (largest_absent_ > 0) {
    for (int64_t at = resident_.back(); const auto& bytes : ahead_.take(step))
      bytes_.upload_at(std::exchange(at, at + largest_absent_), bytes);
  }
  make_batch_->run();
}

void FrameSupply::draw(int64_t step) {
  if (const int64_t first = step - step % kPlannedSteps; std::exchange(planned_, first) != first) {
    const std::vector<kernels::Shot> shots = shots_of(first, kPlannedSteps);
    plan_.upload_at(0, std::as_bytes(std::span(shots)));
  }
  take_shots_->run();
  fill_batch(step);
}

void FrameSupply::draw_out_of_turn(int64_t step) {
  const std::vector<kernels::Shot> shots = shots_of(step, 1);
  shots_.upload_at(0, std::as_bytes(std::span(shots)));
  fill_batch(step);
}

}  // namespace ingot::monouni
