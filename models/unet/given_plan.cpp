#include "models/unet/given_plan.h"

#include "io/console.h"
#include "models/unet/nnunet_files.h"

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

std::optional<GivenPlan> given_plan(const Settings& settings,
                                    const std::optional<ModelFile>& pretrained,
                                    const ModelFile* checkpoint) {
  const fs::path file = settings.text("plan.file");
  if (checkpoint) {
    if (file.empty() && settings.text("pretrained").empty()) return std::nullopt;
    return GivenPlan{plan_of(*checkpoint), checkpoint->source};
  }
  if (file.empty() && settings.text("plan.configuration") != "3d_fullres")
    settings.reject("plan.configuration", "3d_fullres, unless plan.file gives nnU-Net's plans");
  if (file.empty() && !pretrained) return std::nullopt;
  GivenPlan given =
      file.empty() ? GivenPlan{plan_of(*pretrained), pretrained->source, true}
                   : GivenPlan{read_nnunet_plan(file, settings.text("plan.configuration")), file};
  if (!file.empty())
    given.orientation =
        segmentation::orientation_of_reader(read_document(file), "image_reader_writer");
  for (const char* key : {"plan.features", "plan.memory_gb"}) {
    if (settings.source_of(key) == "--set")
      refuse("--set {}: has no effect, since the network is that of {}. Leave it out", key,
             given.source.string());
  }
  note("the plan is that of {}", given.source.string());
  return given;
}

}  // namespace ingot::unet
