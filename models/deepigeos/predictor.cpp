#include "models/deepigeos/predictor.h"

#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"
#include "io/console.h"
#include "io/text.h"

namespace ingot::deepigeos {
namespace {

// Keeps a scan on the device, with everything that does not depend on the clicks. A new click then
// costs only the geodesic maps and the R-Net, and only the clicks and the mask are transferred.
class ResidentScan final : public Interaction {
 public:
  // `reduced` has one channel.
  ResidentScan(Predictor& predictor, segmentation::Case reduced, const CroppedSample& prepared,
               Runtime& runtime)
      : scan_(std::move(reduced)), grid_(prepared.grid) {
    scan_.image.voxels = std::vector<float>();
    predictor.memory_check().fit(grid_.size(),
                                 [&] { prepare(predictor.cascade(), prepared.sample, runtime); });
  }

  LabelMap refine(std::span<const Click> clicks) override {
    for (const int64_t place : std::exchange(marked_, {})) marks_[place] = 0;
    for (const Click& click : clicks) {
      if (const auto place = click_index(click, scan_, grid_))
        marks_[marked_.emplace_back(*place)] = 1;
    }
    const auto voxels = std::ssize(marks_) / 2;  // the foreground's marks, then the background's
    if (std::ranges::any_of(marked_,
                            [&](int64_t at) { return at < voxels && marks_[at + voxels]; }))
      warn(kConflictingClicks);
    clicks_.upload_at(0, std::as_bytes(std::span(marks_)));
    replay_();
    LabelMap mask(mask_.type().stored_elements());
    mask_.download_at(0, std::as_writable_bytes(std::span(mask)));
    return on_source_grid(std::move(mask), scan_);
  }

 private:
  // Uses the same untuned convolution plans as `ingot predict`, so that the masks are identical.
  void prepare(Cascade& cascade, const Sample& sample, Runtime& runtime) {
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
    // A GPU library loads its code on first use, which it must not do during graph capture.
    program_->run();
    // The geodesic scan is hundreds of small launches, so replaying a captured graph is faster.
    replay_ = runtime.device->capture([this] { program_->run(); });
    runtime.device->synchronize();
  }

  segmentation::Case scan_;  // without its voxels
  NetworkGrid grid_;
  std::vector<uint8_t> marks_;   // the host's copy of `clicks_`
  std::vector<int64_t> marked_;  // the indices where `marks_` is set
  Variable clicks_, mask_;
  std::optional<Program> program_;
  std::function<void()> replay_;
};

template <class Interface>
class CascadeSession : public Interface {
 public:
  CascadeSession(const ModelFile& model, const Config& config, Runtime& runtime)
      : predictor(model, runtime), options_(read_options_of(model, config)) {}

  const segmentation::ReadOptions& read_options() const override { return options_; }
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
    segmentation::Case scan = case_in_memory(std::move(image), options_);
    with_context(kScanInMemory, [&] { reduce_to_channel(scan, *options_.lone_channel); });
    return scan;
  }

  Predictor predictor;

 private:
  segmentation::ReadOptions options_;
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

segmentation::ReadOptions read_options_of(const ModelFile& model, const Config& config) {
  const Description description = read_description<Description>(model);
  segmentation::ReadOptions options = config.read_options(int(description.channel_names.size()));
  const int channel = config.channel_to_read(model, description);
  options.lone_channel = channel;
  if (!config.ignore_channel_mismatch) options.channel_name = description.channel_names[channel];
  return options;
}

// The last layers read the outputs of all five blocks, so those must be in memory together.
VolumeMemoryCheck::VolumeMemoryCheck(int width, const Runtime& runtime)
    : device_(runtime.device->description()),
      free_bytes_(double(runtime.device->free_bytes())),
      min_bytes_per_voxel_(5.0 * width * double(size_of(runtime.dtype))) {}

void VolumeMemoryCheck::check(const Index3& size) const {
  if (const double min_bytes = double(volume(size)) * min_bytes_per_voxel_;
      min_bytes > free_bytes_) {
    refuse_size(size, fmt::format("the network needs over {}, and {} is free",
                                  format_bytes(min_bytes), format_bytes(free_bytes_)));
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
  return run({}, sample, /*keeps_clicks=*/false, [&](Graph& graph, const StoredCase& /*stored*/) {
    return [&](Value /*proposal*/) {
      return graph.constant(HostTensor::of(clicks, ops::clicks_type(sample.size).shape));
    };
  });
}

Masks Predictor::segment_with_simulated_clicks(const std::string& name, const Sample& labelled,
                                               const kernels::ClickParams& params, uint64_t seed) {
  return run(name, labelled, /*keeps_clicks=*/true, [&](Graph& graph, const StoredCase& stored) {
    return simulated_clicks(params, graph.read(stored.labels), fixed_key(seed, stored, graph));
  });
}

Masks Predictor::run(const std::string& name, const Sample& sample, bool keeps_clicks,
                     const ClickSourceMaker& make_clicks) {
  return memory_check().fit(sample.size, [&] {
    const StoredCase stored(name, sample, *runtime_.device);
    Graph graph;
    const ClickSource source = make_clicks(graph, stored);
    Variable clicks;
    const NetworkInput input = cascade_.input(graph.read(stored.image), [&](Value proposal) {
      const Value made = source(proposal);
      if (keeps_clicks) clicks = graph.output(made);
      return made;
    });
    const Variable mask = graph.output(emit(ops::ArgMax{}, cascade_.logits(input.channels)));
    const Variable proposal = input.proposal ? graph.output(input.proposal) : Variable();
    const std::vector<Program> programs = Program::untuned({graph}, runtime_);
    programs.front().run();
    return Masks{mask.download(), proposal ? proposal.download() : HostTensor(),
                 clicks ? clicks.download() : HostTensor()};
  });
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
