#include "models/deepigeos/predictor.h"

#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"
#include "engine/program.h"
#include "io/console.h"
#include "io/text.h"
#include "models/deepigeos/config.h"

namespace ingot::deepigeos {
namespace {

template <class Interface>
class CascadeSession : public Interface {
 public:
  CascadeSession(const ModelFile& model, const Config& config, Runtime& runtime)
      : predictor(model, runtime),
        rules_(config.read_options(int(predictor.description().channel_names.size()))),
        channel_(config.channel_to_read(model, predictor.description())) {}

  std::vector<int> channel_counts() const override {
    return rules_.channels == 1 ? std::vector{1} : std::vector{1, rules_.channels};
  }
  int highest_label() const override { return 1; }
  LabelMap segment(Volume image, const ProgressCallback& /*on_progress*/) override {
    const segmentation::Case scan = reduced(std::move(image));
    return with_context(kScanInMemory, [&] {
      const auto [grid, sample] = predictor.prepare(scan);
      const std::vector<uint8_t> no_clicks(predictor.cascade().refines() ? 2 * volume(grid.size())
                                                                         : 0);
      const Masks masks = predictor.segment(sample, no_clicks);
      return on_source_grid(grid.on_source(masks.last.values<int16_t>()), scan);
    });
  }

 protected:
  segmentation::Case reduced(Volume image) const {
    segmentation::Case scan = conformed(std::move(image), {}, kScanInMemory, rules_);
    std::ranges::for_each(scan.warnings, warn);
    with_context(kScanInMemory, [&] { reduce_to_channel(scan, channel_); });
    return scan;
  }

  Predictor predictor;

 private:
  segmentation::ReadOptions rules_;
  int channel_;
};

class RnetSession final : public CascadeSession<ClickSession> {
 public:
  RnetSession(const ModelFile& model, const Config& config, Runtime& runtime)
      : CascadeSession(model, config, runtime), runtime_(runtime) {}

  std::unique_ptr<Interaction> interact(Volume image) override {
    segmentation::Case scan = reduced(std::move(image));
    return with_context(kScanInMemory, [&] {
      const CroppedSample prepared = predictor.prepare(scan);
      return std::make_unique<ResidentScan>(predictor, std::move(scan), prepared, runtime_);
    });
  }

 private:
  Runtime& runtime_;
};

}  // namespace

// The last layers read the results of all five blocks together.
VolumeMemoryCheck::VolumeMemoryCheck(int width, const Runtime& runtime)
    : device_(runtime.device->description()),
      free_bytes_(double(runtime.device->free_bytes())),
      min_bytes_per_voxel_(5.0 * width * double(size_of(runtime.dtype))) {}

void VolumeMemoryCheck::check(const Index3& size) const {
  if (const double least = double(volume(size)) * min_bytes_per_voxel_; least > free_bytes_) {
    refuse_size(size, fmt::format("the network needs over {}, and {} is free", format_bytes(least),
                                  format_bytes(free_bytes_)));
  }
}

void VolumeMemoryCheck::refuse_size(const Index3& size, const std::string& cause) const {
  refuse(InputError::Cause::memory,
         "at {} voxels, it is too large for the device ({}): {}. Crop it, use a device with more "
         "memory, or train with a larger plan.spacing",
         fmt::join(size, "x"), device_, cause);
}

Predictor::Predictor(const ModelFile& model, Runtime& runtime)
    : runtime_(runtime),
      description_(read_description<Description>(model)),
      store_(runtime.dtype),
      cascade_({description_.width}, description_.pnet_width, store_, runtime) {
  with_model_context(model, [&] { cascade_.load(model.weights); });
}

CroppedSample Predictor::prepare(const segmentation::Case& reduced) const {
  const NetworkGrid grid(reduced.image.geometry(), description_.spacing);
  check_unit(reduced.image.geometry(), description_.spacing);
  memory_check().check(grid.size());
  return cropped(resampled(reduced, grid), grid);
}

Masks Predictor::segment(const Sample& sample, const std::vector<uint8_t>& clicks) {
  return run({}, sample, [&](Graph& graph, const StoredCase& /*stored*/) {
    return [&](Value /*proposal*/) {
      return graph.constant(HostTensor::of(clicks, ops::clicks_type(sample.size).shape));
    };
  });
}

Masks Predictor::segment_with_simulated_clicks(const std::string& name, const Sample& labelled,
                                               const kernels::ClickParams& params, uint64_t seed) {
  return run(name, labelled, [&](Graph& graph, const StoredCase& stored) {
    return simulated_clicks(params, graph.read(stored.labels), fixed_key(seed, stored, graph));
  });
}

Masks Predictor::run(const std::string& name, const Sample& sample, const ClickerOf& clicker_of) {
  return memory_check().fit(sample.size, [&] {
    const StoredCase stored(name, sample, *runtime_.device);
    Graph graph;
    const NetworkInput input = cascade_.input(graph.read(stored.image), clicker_of(graph, stored));
    const Variable mask = graph.output(emit(ops::ArgMax{}, cascade_.logits(input.channels)));
    const Variable proposal = input.proposal ? graph.output(input.proposal) : Variable();
    const std::vector<Program> programs = Program::untuned({graph}, runtime_);
    programs.front().run();
    return Masks{mask.download(), proposal ? proposal.download() : HostTensor()};
  });
}

ResidentScan::ResidentScan(Predictor& predictor, segmentation::Case reduced,
                           const CroppedSample& prepared, Runtime& runtime)
    : scan_(std::move(reduced)), grid_(prepared.grid) {
  scan_.image.voxels = std::vector<float>();
  predictor.memory_check().fit(grid_.size(),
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

const PredictorSpec& predictor_spec() {
  const auto open = [](const ModelFile& model, const Settings& settings, Runtime& runtime) {
    return model.description.contains("pnet_width")
               ? make_session<RnetSession>(model, settings, runtime)
               : make_session<CascadeSession<SegmentationSession>>(model, settings, runtime);
  };
  static const PredictorSpec spec{{"pnet", "rnet"}, schema_of<Config>, open};
  return spec;
}

}  // namespace ingot::deepigeos
