#include "models/unet/dataset.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/unet/cascade.h"
#include "models/unet/family.h"
#include "models/unet/prediction_memory.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

// A plan that is not derived from this data set: nnU-Net's own, or a pretrained model's.
struct GivenPlan {
  Plan plan;
  fs::path source;
  bool is_for_other_data = false;
  std::string orientation = {};  // RAS if the plans file names a reorienting reader
};

Plan plan_of(const ModelFile& model) { return read_description<Description>(model).plan; }

GivenPlan read_nnunet_plan(const TrainingConfig& config) {
  using enum PlannedConfiguration;
  const Json plans = read_document(config.plan_file);
  std::string name = config.configuration;
  if (config.schema["plan.configuration"].is_auto()) {
    const bool has_3d = plans.contains(Json::json_pointer("/configurations/3d_fullres"));
    name = name_of(!config.lowres.empty() ? cascade : has_3d ? fullres : slices);
  }
  return {with_context(config.plan_file, [&] { return plan_in(plans, name); }), config.plan_file,
          false, segmentation::orientation_of_reader(plans, "image_reader_writer")};
}

// Returns the plan from `plan.file`, or else from `pretrained`. A resumed run that had either takes
// the plan from its checkpoint.
std::optional<GivenPlan> given_plan(const TrainingConfig& config, const RunContext& context) {
  const fs::path& file = config.plan_file;
  const ModelFile* pretrained = context.pretrained;
  if (const ModelFile* checkpoint = context.checkpoint) {
    if (file.empty() && config.trainer.pretrained.empty()) return std::nullopt;
    return GivenPlan{plan_of(*checkpoint), checkpoint->source};
  }
  if (file.empty() && !pretrained) return std::nullopt;
  GivenPlan given = file.empty() ? GivenPlan{plan_of(*pretrained), pretrained->source, true}
                                 : read_nnunet_plan(config);
  for (const char* key : {"plan.features", "plan.memory_gb", "plan.planner", "plan.encoder_blocks",
                          "plan.decoder_convs"}) {
    if (config.schema[key].source.starts_with("--"))
      refuse("{} {}: has no effect, since the network is that of {}. Leave it out",
             config.schema[key].source, key, given.source.string());
  }
  const auto named = named_configuration(config);
  const bool is_other_kind =
      named && (given.plan.preprocessing.planar != (named == PlannedConfiguration::slices) ||
                given.plan.cascade != (named == PlannedConfiguration::cascade));
  if (is_other_kind || (config.plan_request.planner != Planner::plain && !given.plan.residual))
    refuse(
        "{}: is another kind of network than the recipe asks for. Give a model of that kind, or "
        "use the recipe unet",
        given.source.string());
  note("the plan is that of {}", given.source.string());
  return given;
}

// With `auto`, single slices are trained in 2D, and a run with a first stage is a cascade.
PlannedConfiguration configuration_of(const TrainingConfig& config, const PlannedData& data) {
  using enum PlannedConfiguration;
  if (const auto named = named_configuration(config)) return *named;
  if (!config.lowres.empty()) return cascade;
  return configurations_for(data.fingerprints, data.label_entries(), config.plan_request).size() ==
                 1
             ? slices
             : fullres;
}

// Applies the user's overrides to a given plan. A plan for other data takes the normalisation from
// `own`, this data set's plan, for each channel whose scheme differs.
Plan adapted(const GivenPlan& given, const Plan& own, const PlanRequest& request) {
  Plan result = given.plan;
  Preprocessing& preprocessing = result.preprocessing;
  for (size_t c = 0; given.is_for_other_data && c < preprocessing.channels.size(); ++c) {
    if (preprocessing.channels[c].scheme != own.preprocessing.channels[c].scheme)
      preprocessing.channels[c] = own.preprocessing.channels[c];
  }
  // Millimetres and pixels cannot be converted, so such data keeps its own scale.
  if (given.is_for_other_data && preprocessing.in_pixels != own.preprocessing.in_pixels) {
    for (int a = 0; a < 3; ++a)
      preprocessing.spacing[a] =
          own.preprocessing.spacing[own.preprocessing.network_axis(preprocessing.transpose[a])];
  }
  preprocessing.in_pixels = own.preprocessing.in_pixels;
  if (request.spacing) preprocessing.spacing = preprocessing.transposed(*request.spacing);
  if (request.patch) {
    const Index3 asked = preprocessing.patch_of(*request.patch);
    for (int a = 0; a < 3; ++a) result.patch[a] = round_up(asked[a], result.size_multiple()[a]);
    if (result.patch != asked)
      warn(fmt::format("the patch is {}, which the given plan's strides divide",
                       fmt::join(result.patch, "x")));
  }
  result.batch = request.batch.value_or(result.batch);
  result.batch_dice = request.batch_dice.value_or(result.batch_dice);
  return result;
}

// Takes the first orientation that is given by an earlier model, the user, nnU-Net's files or the
// majority of the cases.
std::string training_orientation(const Config& config, const std::optional<Description>& origin,
                                 const std::optional<GivenPlan>& given,
                                 const segmentation::Dataset& dataset) {
  for (const std::string& orientation :
       {segmentation::orientation_of(config.orientation, origin ? origin->orientation : ""),
        given ? given->orientation : "", dataset.orientation}) {
    if (is_orientation(orientation)) return orientation;
  }
  return segmentation::majority_orientation(grids_of(dataset.cases));
}

void choose_cases(PlannedData& data, const TrainingConfig& config, const RunContext& context) {
  // Skip the folds if files are missing, since the splits file would report those cases again.
  if (!data.dataset.problems.empty()) return;
  std::vector<CaseId> ids = ids_of(data.dataset.cases, config.patient);
  for (size_t i = 0; i < ids.size(); ++i) ids[i].digest = data.fingerprints[i].image_digest;
  data.split = choose_fold(data.dataset, config.fold, context.checked(ids));
  data.cases = segmentation::run_cases(ids, data.split);
  if (data.split.validation.empty()) data.split.validation = data.split.training;
}

Plan plan_for(const PlannedData& data, const std::optional<GivenPlan>& given,
              const TrainingConfig& config, const RunContext& context) {
  using enum PlannedConfiguration;
  const PlannedConfiguration configuration = !given ? configuration_of(config, data)
                                             : given->plan.preprocessing.planar ? slices
                                                                                : fullres;
  Plan plan = with_context(context.data, [&] {
    const Plan own = make_plan(data.fingerprints, data.dataset.channel_names, data.label_entries(),
                               config.plan_request, configuration);
    return given ? adapted(*given, own, config.plan_request) : own;
  });
  if (const Setting& patch = config.schema["plan.patch"];
      patch.value.size() == 2 && !plan.preprocessing.planar)
    patch.reject("three values as [z, y, x], since the network is 3D");
  const int max_batch = kMaxBatchPlanes / data.options.channels;
  if (config.plan_request.batch.value_or(1) > max_batch)
    config.schema["batch_size"].reject(
        fmt::format("at most {} with {} channels", max_batch, data.options.channels));
  plan.batch =
      context.checkpoint ? plan_of(*context.checkpoint).batch : std::min(plan.batch, max_batch);
  return plan;
}

// `ingot check` plans a cascade without its first stage, which may not be trained yet.
void check_first_stage(PlannedData& data, const TrainingConfig& config, const RunContext& context) {
  const bool is_cascade = data.description.plan.cascade;
  if (is_cascade && !data.lowres && context.runtime)
    refuse(
        "a cascade needs its first stage. Train every fold of 3d_lowres, and give their folder "
        "with --lowres");
  if (!data.lowres) return;
  if (!is_cascade) config.schema["lowres"].reject("empty, since the plan is not that of a cascade");
  with_context(config.lowres, [&] {
    check_stages_fit(data.lowres->description(), data.description);
    if (const std::string& own = data.lowres->description().orientation;
        !own.empty() && own != data.description.orientation)
      refuse("was trained in {}, and the cascade is in {}. Train both in one orientation", own,
             data.description.orientation);
  });
  data.lowres->assign(data.cases);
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

// Checks the budget for the final evaluation before training starts, so that it cannot fail at the
// end. The network's own memory is not known yet, and is left out.
void check_evaluation_memory(const PlannedData& data, const HostBudget& budget) {
  size_t largest = 0;
  for (const auto& [index, size] : data.used) {
    if (data.split.validates(data.dataset.cases[index].name))
      largest = std::max(largest, PredictionMemory(data.description,
                                                   volume(data.fingerprints[index].size), size, 0)
                                      .min_bytes());
  }
  budget.check("scoring the largest case", largest);
}

}  // namespace

std::string PlannedData::digest() const {
  Digest digest;
  for (const CaseFingerprint& c : fingerprints) digest.add(c.digest);
  for (const UsedCase& one : used) {
    if (lowres) digest.add(lowres->digest_for(dataset.cases[one.index].name));
  }
  Json plan = description.to_json();
  plan.erase("lateral_mirroring");  // digests in format 1 do not cover it
  plan["held_out"] = held_out_names();
  return digest.add(to_json_text(plan)).add(to_json_text(split.training)).hex();
}

PlannedData plan_data(const TrainingConfig& config, const RunContext& context) {
  named_configuration(config);  // refuses a bad name before the data is read
  const std::optional<GivenPlan> given = given_plan(config, context);
  std::optional<LowresFolds> lowres;
  if (!config.lowres.empty()) lowres.emplace(config.lowres);
  std::optional<Description> origin;
  if (lowres) origin = lowres->description();
  if (context.origin()) origin = read_description<Description>(*context.origin());
  segmentation::Dataset dataset = segmentation::open_dataset(context.data);
  dataset.splits = config.splits;
  if (given && given->plan.preprocessing.channels.size() != dataset.channel_names.size()) {
    refuse("{}: is for {} channels, and {} has {}. Give one with the same channels",
           given->source.string(), given->plan.preprocessing.channels.size(),
           dataset.folder.string(), dataset.channel_names.size());
  }

  const std::string orientation = context.checkpoint
                                      ? origin->orientation
                                      : training_orientation(config, origin, given, dataset);
  const bool reorients = config.reorient && !context.began_in_format_1();
  auto options =
      config.read_options(int(dataset.channel_names.size()), reorients ? orientation : "");
  options.accepts_blank = context.began_in_format_1();
  options.needs_spacing = false;
  DatasetStats stats = fingerprint_cases(dataset, options, config.host_budget, context.cache);
  std::vector<std::string>& problems = stats.problems;
  PlannedData data{std::move(dataset), options, std::move(stats.cases)};
  data.lowres = std::move(lowres);
  collect_errors(problems, [&] { choose_cases(data, config, context); });
  context.require_none(problems);

  const segmentation::LabelScheme& scheme = data.dataset.scheme;
  data.description = {data.dataset.channel_names, scheme, plan_for(data, given, config, context),
                      orientation};
  data.description.lateral_mirroring =
      context.checkpoint ? origin->lateral_mirroring
                         : allows_lateral_mirroring(config, scheme, context.pretrained);
  check_first_stage(data, config, context);
  count_used_cases(data, problems);
  collect_errors(problems, [&] { check_evaluation_memory(data, config.host_budget); });
  context.require_none(problems);
  return data;
}

std::optional<PlannedConfiguration> named_configuration(const TrainingConfig& config) {
  const Setting& setting = config.schema["plan.configuration"];
  if (setting.is_auto() || !config.plan_file.empty()) return std::nullopt;
  const auto* const found = std::ranges::find_if(
      kConfigurationNames, [&](const char* name) { return same_name(name, config.configuration); });
  if (found == kConfigurationNames.end())
    setting.reject(fmt::format("auto or one of {}, unless plan.file gives nnU-Net's plans",
                               fmt::join(kConfigurationNames, ", ")));
  return PlannedConfiguration(found - kConfigurationNames.begin());
}

}  // namespace ingot::unet
