#include "models/unet/predictor.h"

#include "io/console.h"
#include "io/text.h"

namespace ingot::unet {
namespace {

class Session final : public SegmentationSession {
 public:
  Session(const ModelFile& model, const Config& config, Runtime& runtime)
      : predictor_(members_of(model, config), runtime),
        options_(unet::read_options(config, predictor_.description())) {
    if (config.save_probabilities)
      config.schema["prediction.save_probabilities"].reject(
          "false, since the library writes no results");
  }

  const segmentation::ReadOptions& read_options() const override { return options_; }
  int highest_label() const override {
    return std::ranges::max(predictor_.description().scheme.mask_values());
  }
  LabelMap segment(Volume image, const ProgressCallback& on_progress) override {
    const segmentation::Case scan = case_in_memory(std::move(image), options_);
    return on_source_grid(
        with_context(kScanInMemory,
                     [&] { return predictor_.segment(scan.image, nullptr, on_progress); }),
        scan);
  }

 private:
  Predictor predictor_;
  segmentation::ReadOptions options_;
};

void check_same_task(const Member& first, const Member& other) {
  const Description a = common_description(first.folds), b = common_description(other.folds);
  const auto differ_in = [&](const char* what) {
    refuse(InputError::Cause::model,
           "{} and {} differ in their {}, so they make no ensemble. Give models of one data set",
           first.folds[0]->source.string(), other.folds[0]->source.string(), what);
  };
  if (!std::ranges::equal(a.channel_names, b.channel_names, same_name)) differ_in("channels");
  if (a.scheme.values != b.scheme.values || a.scheme.painted_values != b.scheme.painted_values ||
      a.scheme.targets.labels_of_output != b.scheme.targets.labels_of_output ||
      !same_classes(a.scheme, b.scheme))
    differ_in("labels");
  if (read_options(first.config, a).orientation != read_options(other.config, b).orientation)
    differ_in("orientation");
  if (a.plan.preprocessing.in_pixels != b.plan.preprocessing.in_pixels)
    differ_in("unit of spacing");
}

}  // namespace

std::vector<Member> members_of(const ModelFile& model, const Config& config) {
  std::vector<Member> members{{model.folds(), config}};
  for (const ModelFile& other : model.other_members) {
    const Settings settings = inference_settings(other, [&](Settings own) {
      for (const Setting& given : config.schema) {
        if (!given.is_default() && !is_inherited(given, model) &&
            config.schema.has_role(given.key, Schema::kFreeAtInference))
          own.override_with({{given.key, given.value}}, given.source);
      }
      return own;
    });
    members.push_back({other.folds(), settings});
    check_same_task(members[0], members.back());
  }
  return members;
}

segmentation::ReadOptions read_options(const Config& config, const Description& description) {
  const std::string orientation =
      segmentation::orientation_of(config.orientation, description.orientation);
  auto options = config.read_options(int(description.channel_names.size()),
                                     config.reorient ? orientation : "");
  options.needs_spacing = !description.plan.preprocessing.in_pixels;
  if (options.channels == 1 && !config.ignore_channel_mismatch)
    options.channel_name = description.channel_names[0];
  return options;
}

Predictor::Predictor(std::span<const Member> members, Runtime& runtime)
    : config_(members[0].config),
      postprocessing_(segmentation::largest_component_steps(
          config_.keep_largest, common_description(members[0].folds).scheme)) {
  for (const Member& member : members) members_.emplace_back(member.folds, member.config, runtime);
  if (segmentation::orientation_of(config_.orientation, description().orientation).empty())
    note("{}", segmentation::kTakenAsStored);
}

std::vector<uint16_t> Predictor::segment(const Volume& image,
                                         const ProbabilityPlanes* probabilities,
                                         const ProgressCallback& on_progress) const {
  const Geometry& grid = image.geometry();
  if (members_.size() == 1)
    return postprocessed(segment_alone(image, probabilities, on_progress), grid.size);
  const auto count = double(members_.size());
  MeanProbabilities mean(grid, description().scheme.targets, int(count), config_.host_budget);
  for (size_t i = 0; i < members_.size(); ++i)
    add_member(i, image, mean, mean.bytes(),
               part_of(on_progress, double(i) / count, double(i + 1) / count));
  if (probabilities) mean.copy_to(*probabilities);
  return postprocessed(MeanProbabilities::mask_of(std::array<const MeanProbabilities*, 1>{&mean},
                                                  description().scheme),
                       grid.size);
}

std::vector<MeanProbabilities> Predictor::probabilities_by_member(const Volume& image) const {
  std::vector<MeanProbabilities> all;
  all.reserve(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) {
    MeanProbabilities& own =
        all.emplace_back(image.geometry(), description().scheme.targets, 1, config_.host_budget);
    add_member(i, image, own, all.size() * own.bytes(), {});
  }
  return all;
}

std::vector<uint16_t> Predictor::postprocessed(std::vector<uint16_t> mask,
                                               const Index3& size) const {
  segmentation::keep_largest(mask, size, postprocessing_);
  return mask;
}

// One member's logits need no sums, since their arg-max is that of their softmax.
std::vector<uint16_t> Predictor::segment_alone(const Volume& image,
                                               const ProbabilityPlanes* probabilities,
                                               const ProgressCallback& on_progress) const {
  const segmentation::LabelScheme& scheme = description().scheme;
  std::vector<uint16_t> mask;
  const auto writer_for = [&](const Placement& place) -> RowWriter {
    mask.resize(volume(image.geometry().size));
    RowWriter write_mask = mask_writer(mask, place, scheme);
    if (!probabilities) return write_mask;
    const Placement in_planes{{image.geometry(), probabilities->grid}, place.box, place.plan};
    return [write_mask, write_planes = probability_writer(*probabilities, in_planes,
                                                          scheme.targets)](const LabelledRow& row) {
      write_mask(row);
      write_planes(row);
    };
  };
  members_[0].predict(image, {writer_for, probabilities != nullptr, 0, on_progress});
  return mask;
}

void Predictor::add_member(size_t member, const Volume& image, MeanProbabilities& sums, size_t held,
                           const ProgressCallback& on_progress) const {
  for (size_t other = 0; other < members_.size(); ++other)
    held += other == member ? 0 : members_[other].host_bytes();
  members_[member].predict(image, {std::bind_front(&MeanProbabilities::writer, &sums),
                                   /*gives_logits=*/true, held, on_progress});
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{
      {"unet"}, schema_of<Config>, make_session<Session>, /*ensembles=*/true};
  return spec;
}

}  // namespace ingot::unet
