#include "models/phtrans/predictor.h"

#include "engine/ops/segmentation/masks.h"
#include "io/console.h"
#include "models/segmentation/names.h"
#include "models/segmentation/postprocessing.h"

namespace ingot::phtrans {
namespace {

constexpr int64_t kSlabVoxels = int64_t{1} << 22;

class Session final : public SegmentationSession {
 public:
  Session(const ModelFile& model, const Config& config, Runtime& runtime)
      : predictor_(model, config, runtime) {
    warn_if_uncropped(predictor_, model);
  }

  const segmentation::ReadOptions& read_options() const override { return predictor_.options(); }
  int highest_label() const override { return predictor_.description().outputs().values.back(); }
  LabelMap segment(Volume image, const ProgressCallback& on_progress) override {
    const segmentation::Case scan = case_in_memory(std::move(image), predictor_.options());
    const Box box = predictor_.region_of(kScanInMemory, scan.image);
    if (on_progress && predictor_.locates()) on_progress(0.25);
    return on_source_grid(predictor_.segment(scan.image, box), scan);
  }

 private:
  Predictor predictor_;
};

}  // namespace

std::vector<double> locating_shares(const Description& coarse, const Config& config) {
  return {0, config.coarse_share.value_or(coarse.locating_share)};
}

std::vector<double> component_shares(const Description& description, const Config& config) {
  const segmentation::LabelScheme outputs = description.outputs();
  std::vector<double> shares = description.smallest_components;
  if (!description.fine) {
    const double smallest = shares.empty() ? 1 : shares[1];
    return {0, config.coarse_share.value_or(std::min(kDefaultLocatingShare, smallest / 2))};
  }
  if (shares.empty()) {  // each of FLARE's organs is known to be one piece
    shares.assign(outputs.output_names.size(),
                  same_classes(outputs, segmentation::flare_scheme(segmentation::kFlareClasses)));
  }
  for (double& share : shares) share = share < 1 ? 0 : 1;
  return shares;
}

// The programs are untuned, since tuning takes longer than it saves on a folder of scans.
Labeller::Labeller(const Description& description, ParameterStore& store, Runtime& runtime)
    : image_(ops::planes_type(1, 1, description.architecture.size())), slab_(ops::slab_type()) {
  std::vector<Graph> graphs(2);
  const Value input = emit(ops::ToChannelsLast{runtime.dtype}, graphs[0].read(image_));
  const Variable logits =
      graphs[0].output(network(Scope(graphs[0], store), input, description.architecture,
                               description.outputs().targets.outputs())
                           .front());
  const ops::ResizedLabels slab{std::min(kSlabVoxels, 4 * volume(description.architecture.size()))};
  labels_ = graphs[1].output(emit(slab, graphs[1].read(logits), graphs[1].read(slab_)));
  if (!store.allocated()) store.allocate(*runtime.device);
  programs_ = Program::untuned(std::move(graphs), runtime);
}

std::vector<uint8_t> Labeller::label(const HostTensor& image, const Index3& size) const {
  image_.upload_at(0, image.bytes());
  programs_[0].run();
  std::vector<uint8_t> labels(volume(size));
  for (int64_t first = 0, each = labels_.type().stored_elements(); first < volume(size);
       first += each) {
    slab_.upload(HostTensor::of(std::vector{kernels::Slab{size, int(first)}}));
    programs_[1].run();
    const HostTensor slab = labels_.download();
    std::copy_n(slab.values<uint8_t>().begin(), std::min(each, volume(size) - first),
                &labels[first]);
  }
  return labels;
}

Predictor::Loaded::Loaded(const ModelFile& model, Runtime& runtime)
    : description(read_description<Description>(model)),
      store(runtime.dtype),
      labeller(description, store, runtime) {
  with_model_context(model, [&] { store.load(own_parameters(model)); });
}

std::vector<uint8_t> Predictor::Loaded::label(const Volume& image, const Box& box,
                                              const Index3& size) const {
  std::vector<float> input = resize_trilinear(image.channel(0), image.geometry().size, box,
                                              description.architecture.size());
  standardise(input, 1);
  return labeller.label(HostTensor::of(input), size);
}

Predictor::Predictor(const ModelFile& model, const Config& config, Runtime& runtime)
    : config_(config), own_(model, runtime), options_(description().read_options(config)) {
  if (options_.orientation.empty()) {
    note("{}", segmentation::kTakenAsStored);
  } else if (segmentation::orientation_of(config.orientation, description().orientation).empty()) {
    note(
        "the model records no orientation, and is taken to have learnt from axial scans. If it did "
        "not, give theirs as in --set data.orientation=PIL");
  }
  if (const std::optional<ModelFile> coarse = find_coarse(config, &model)) {
    check_same_orientation(*coarse, options_.orientation);
    coarse_.emplace(*coarse, runtime);
  }
}

Box Predictor::region_of(const std::string& name, const Volume& image) const {
  const Geometry& grid = image.geometry();
  if (!description().spacing) {
    check_anisotropy(name, grid.spacing);
    warn_if_in_metres(name, grid.spacing);
  }
  const Box whole{{}, grid.size};
  if (!locates()) return whole;
  const Index3& size = coarse_->description.architecture.size();
  std::vector<uint8_t> mask = coarse_->label(image, whole, size);
  segmentation::keep_largest_components(mask, size, locating_shares(coarse_->description, config_));
  if (const Box box = box_around_mask(mask, size, grid, config_.margin_mm); !box.empty())
    return box;
  warn(fmt::format("{}: the coarse stage finds nothing, so the whole scan goes to the fine stage",
                   name));
  return whole;
}

std::vector<uint16_t> Predictor::segment(const Volume& image, const Box& box) const {
  std::vector<uint8_t> labels = own_.label(image, box, box.size);
  if (config_.largest_components)
    segmentation::keep_largest_components(labels, box.size,
                                          component_shares(description(), config_));
  return pasted(labels, image.geometry().size, box, description().outputs().values);
}

void warn_if_uncropped(const Predictor& predictor, const ModelFile& model) {
  if (!predictor.description().fine || predictor.locates()) return;
  warn(
      fmt::format("{}: carries no coarse model, so each scan goes whole to the fine stage. Give "
                  "one with --coarse",
                  model.source.string()));
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{
      {"phtrans-coarse", "phtrans-fine"}, schema_of<Config>, make_session<Session>};
  return spec;
}

}  // namespace ingot::phtrans
