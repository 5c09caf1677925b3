#include "models/unet/dataset.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/unet/family.h"
#include "models/unet/plan.h"
#include "models/unet/planner.h"
#include "models/unet/predictor.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

Plan plan_of(const ModelFile& model) { return read_description<Description>(model).plan; }

Index3 divisible_patch(Index3 patch, const std::vector<Stage>& stages) {
  const Index3 asked = patch;
  for (int a = 0; a < 3; ++a) {
    int divisor = 1;
    for (const Stage& stage : stages) divisor *= stage.stride[a];
    patch[a] = round_up(patch[a], divisor);
  }
  if (patch != asked)
    warn(fmt::format("the patch is {}, which the given plan's strides divide",
                     fmt::join(patch, "x")));
  return patch;
}

// A model to build on decides, and then the user, nnU-Net's files and the cases, in that order.
std::string training_orientation(const Config& config, const std::optional<Description>& origin,
                                 const std::optional<GivenPlan>& given,
                                 const segmentation::Dataset& dataset) {
  for (const std::string& orientation :
       {segmentation::orientation_of(config.orientation, origin ? origin->orientation : ""),
        given ? given->orientation : "", dataset.orientation}) {
    if (is_orientation(orientation)) return orientation;
  }
  return segmentation::usual_orientation(grids_of(dataset.cases));
}

void count_used_cases(PlannedData& data, std::vector<std::string>& problems) {
  for (int i = 0; i < std::ssize(data.dataset.cases); ++i) {
    const segmentation::CaseFiles& files = data.dataset.cases[i];
    if (!data.split.trains(files.name) && !data.split.validates(files.name)) continue;
    collect_errors(problems, [&] {
      const CaseFingerprint& c = data.fingerprints[i];
      const Preprocessing& plan = data.description.plan.preprocessing;
      const Index3 size = with_context(
          files.images[0], [&] { return resizing_for(c.cropped_size, c.spacing, plan).to; });
      data.used.push_back({i, size});
      data.used_voxels += volume(size);
    });
  }
}

// Now, and not once training has ended. The network's own memory is not known yet.
void check_room_for_scoring(const PlannedData& data, const HostBudget& budget) {
  size_t most = 0;
  for (const auto& [index, size] : data.used) {
    if (data.split.validates(data.dataset.cases[index].name))
      most = std::max(
          most, PredictionMemory(data.description, volume(data.fingerprints[index].size), size, 0)
                    .least());
  }
  budget.check("scoring the largest case", most);
}

}  // namespace

void GivenPlan::check_channels(const segmentation::Dataset& dataset) const {
  if (plan.preprocessing.channels.size() == dataset.channel_names.size()) return;
  refuse("{}: is for {} channels, and {} has {}. Give one with the same channels", source.string(),
         plan.preprocessing.channels.size(), dataset.folder.string(), dataset.channel_names.size());
}

Plan GivenPlan::in_place_of(const Plan& own, const PlanRequest& request) const {
  Plan result = plan;
  Preprocessing& preprocessing = result.preprocessing;
  for (size_t c = 0; is_for_other_data && c < preprocessing.channels.size(); ++c) {
    if (preprocessing.channels[c].scheme != own.preprocessing.channels[c].scheme)
      preprocessing.channels[c] = own.preprocessing.channels[c];
  }
  if (request.spacing) preprocessing.spacing = preprocessing.transposed(*request.spacing);
  if (request.patch)
    result.patch = divisible_patch(preprocessing.transposed(*request.patch), result.stages);
  result.batch = request.batch.value_or(std::min(result.batch, kLargestBatch));
  result.batch_dice = request.batch_dice.value_or(result.batch_dice);
  return result;
}

std::optional<GivenPlan> given_plan(const TrainingConfig& config, const RunContext& context) {
  const fs::path& file = config.plan_file;
  const ModelFile* pretrained = context.pretrained;
  if (const ModelFile* checkpoint = context.checkpoint) {
    if (file.empty() && config.trainer.pretrained.empty()) return std::nullopt;
    return GivenPlan{plan_of(*checkpoint), checkpoint->source};
  }
  if (file.empty() && config.configuration != "3d_fullres")
    config.schema["plan.configuration"].reject(
        "3d_fullres, unless plan.file gives nnU-Net's plans");
  if (file.empty() && !pretrained) return std::nullopt;
  GivenPlan given = file.empty() ? GivenPlan{plan_of(*pretrained), pretrained->source, true}
                                 : GivenPlan{read_nnunet_plan(file, config.configuration), file};
  if (!file.empty())
    given.orientation =
        segmentation::orientation_of_reader(read_document(file), "image_reader_writer");
  for (const char* key : {"plan.features", "plan.memory_gb"}) {
    if (config.schema[key].source == "--set")
      refuse("--set {}: has no effect, since the network is that of {}. Leave it out", key,
             given.source.string());
  }
  note("the plan is that of {}", given.source.string());
  return given;
}

std::string PlannedData::digest() const {
  Digest digest;
  for (const CaseFingerprint& c : fingerprints) digest.add(c.digest);
  Json plan = description.to_json();
  plan.erase("lateral_mirroring");  // the digests in format 1 were taken without it
  return digest.add(to_json_text(plan)).add(to_json_text(split.training)).hex();
}

PlannedData plan_data(const TrainingConfig& config, const RunContext& context) {
  const std::optional<GivenPlan> given = given_plan(config, context);
  std::optional<Description> origin;
  if (context.origin()) origin = read_description<Description>(*context.origin());
  segmentation::Dataset dataset = segmentation::open_dataset(context.data);
  dataset.splits = config.splits;
  if (given) given->check_channels(dataset);

  const std::string orientation = context.checkpoint
                                      ? origin->orientation
                                      : training_orientation(config, origin, given, dataset);
  const bool reorients = config.reorient && !context.began_in_format_1();
  auto rules = config.read_options(int(dataset.channel_names.size()), reorients ? orientation : "");
  rules.accepts_blank = context.began_in_format_1();
  DatasetStats stats = fingerprint_cases(dataset, rules, config.host_budget);
  std::vector<std::string>& problems = stats.problems;
  PlannedData data{std::move(dataset), rules, std::move(stats.cases)};
  // A case with a missing file would be reported again, as one that the splits list in vain.
  if (data.dataset.problems.empty())
    collect_errors(problems, [&] { data.split = choose_fold(data.dataset, config.fold); });
  context.require_none(problems);

  const segmentation::LabelScheme& scheme = data.dataset.scheme;
  const int labels = int(scheme.to_json().at("labels").size());
  const Plan own = with_context(context.data, [&] {
    return make_plan(data.fingerprints, data.dataset.channel_names, labels, config.plan_request);
  });
  data.description = {data.dataset.channel_names, scheme,
                      given ? given->in_place_of(own, config.plan_request) : own,
                      config.fold ? data.split.validation : std::vector<std::string>{},
                      orientation};
  data.description.lateral_mirroring =
      context.checkpoint ? origin->lateral_mirroring
                         : allows_lateral_mirroring(config, scheme, context.pretrained);
  count_used_cases(data, problems);
  collect_errors(problems, [&] { check_room_for_scoring(data, config.host_budget); });
  context.require_none(problems);
  return data;
}

}  // namespace ingot::unet
