#include "models/deepigeos/interaction.h"

#include "engine/ops/segmentation/masks.h"

namespace ingot::deepigeos {

ResidentScan::ResidentScan(Predictor& predictor, segmentation::Case reduced,
                           const CroppedSample& prepared, Runtime& runtime)
    : scan_(std::move(reduced)), grid_(prepared.grid) {
  scan_.image.voxels = std::vector<float>();
  predictor.room().fit(grid_.size(),
                       [&] { prepare(predictor.cascade(), prepared.sample, runtime); });
}

// The plans are those that `ingot predict` takes, so the masks are the same.
void ResidentScan::prepare(Cascade& cascade, const Sample& sample, Runtime& runtime) {
  const Variable image(*runtime.device, ops::planes_type(1, 1, sample.size));
  image.upload_at(0, std::as_bytes(std::span(sample.image)));
  clicks_ = Variable(*runtime.device, ops::clicks_type(sample.size));
  marks_.resize(clicks_.type().bytes());
  clicks_.upload_at(0, std::as_bytes(std::span(marks_)));

  std::vector<Graph> graphs(2);
  Graph& once = graphs[0];
  Graph& each = graphs[1];
  const Proposed proposed = cascade.propose(once.read(image));
  const Proposed kept{each.read(image), each.read(once.output(proposed.standardised)),
                      each.read(once.output(proposed.mask))};
  const Value refined =
      emit(ops::ArgMax{}, cascade.logits(cascade.refinement_input(kept, each.read(clicks_))));
  mask_ = each.output(emit(ops::GatherMask{scan_.image.geometry().size}, refined,
                           each.constant(HostTensor::of(grid_.source_offsets()))));

  std::vector<Program> programs = Program::untuned(std::move(graphs), runtime);
  programs[0].run();
  program_ = std::move(programs[1]);
  program_->run();  // a library loads its code on first use, and may not while it is recorded
  // The geodesic scan is hundreds of small launches.
  replay_ = runtime.device->capture([this] { program_->run(); });
  runtime.device->synchronize();
}

LabelMap ResidentScan::refine(std::span<const Click> clicks) {
  for (const int64_t place : std::exchange(marked_, {})) marks_[place] = 0;
  for (const Click& click : clicks) {
    if (const auto place = place_of(click, scan_, grid_)) marks_[marked_.emplace_back(*place)] = 1;
  }
  clicks_.upload_at(0, std::as_bytes(std::span(marks_)));
  replay_();
  LabelMap mask(mask_.type().stored_elements());
  mask_.download_at(0, std::as_writable_bytes(std::span(mask)));
  return on_source_grid(std::move(mask), scan_);
}

}  // namespace ingot::deepigeos
