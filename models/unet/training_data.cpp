#include "models/unet/training_data.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/unet/mirroring.h"
#include "models/unet/planner.h"
#include "models/unet/prediction_memory.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

// A model to build on decides, and then the user, nnU-Net's files and the cases, in that order.
std::string training_orientation(const Settings& settings, const std::optional<Description>& origin,
                                 const std::optional<GivenPlan>& given,
                                 const segmentation::Dataset& dataset) {
  for (const std::string& orientation :
       {segmentation::orientation_of(settings, origin ? origin->orientation : ""),
        given ? given->orientation : "", dataset.orientation}) {
    if (is_orientation(orientation)) return orientation;
  }
  return segmentation::usual_orientation(grids_of(dataset.cases));
}

void count_used_cases(PlannedData& data) {
  for (int i = 0; i < std::ssize(data.dataset.cases); ++i) {
    const segmentation::CaseFiles& files = data.dataset.cases[i];
    if (!std::ranges::binary_search(data.fold.training, files.name) &&
        !std::ranges::binary_search(data.fold.validation, files.name)) {
      continue;
    }

    collect_errors(data.problems, [&] {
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
    if (std::ranges::binary_search(data.fold.validation, data.dataset.cases[index].name))
      most = std::max(
          most, PredictionMemory(data.description, volume(data.fingerprints[index].size), size, 0)
                    .least());
  }
  budget.check("scoring the largest case", most);
}

}  // namespace

std::string PlannedData::digest() const {
  Digest digest;
  for (const CaseFingerprint& c : fingerprints) digest.add(c.digest);
  Json plan = description.to_json();
  plan.erase("lateral_mirroring");  // the digests in format 1 were taken without it
  return digest.add(to_json_text(plan)).add(to_json_text(fold.training)).hex();
}

PlannedData plan_data(const Settings& settings, const fs::path& folder,
                      const std::optional<ModelFile>& pretrained, const ModelFile* checkpoint) {
  const std::optional<GivenPlan> given = given_plan(settings, pretrained, checkpoint);
  std::optional<Description> origin;
  if (checkpoint || pretrained)
    origin = read_description<Description>(checkpoint ? *checkpoint : *pretrained);
  const PlanRequest request = PlanRequest::from(settings);
  const std::optional<int> fold = segmentation::fold_index(settings);
  segmentation::Dataset dataset = segmentation::open_dataset(folder);
  dataset.splits = settings.text("data.splits");
  if (given) given->check_channels(dataset);
  const std::string orientation =
      checkpoint ? origin->orientation : training_orientation(settings, origin, given, dataset);
  const bool reorients = settings.flag("data.reorient") && !began_in_format_1(checkpoint);
  auto rules = segmentation::ReadOptions::from(settings, int(dataset.channel_names.size()),
                                               reorients ? orientation : "");
  rules.accepts_blank = began_in_format_1(checkpoint);
  auto [fingerprints, problems] = survey(dataset, rules, HostBudget(settings));
  PlannedData data{std::move(dataset), rules, std::move(problems), std::move(fingerprints)};
  // A case with a missing file would be reported again, as one that the splits list in vain.
  if (data.dataset.problems.empty())
    collect_errors(data.problems, [&] { data.fold = choose_fold(data.dataset, fold); });
  if (!data.problems.empty()) return data;

  const segmentation::LabelScheme& scheme = data.dataset.scheme;
  const int labels = int(scheme.to_json().at("labels").size());
  const Plan own = with_context(folder, [&] {
    return make_plan(data.fingerprints, data.dataset.channel_names, labels, request);
  });
  data.description = {data.dataset.channel_names, scheme,
                      given ? given->in_place_of(own, request) : own,
                      fold ? data.fold.validation : std::vector<std::string>{}, orientation};
  data.description.lateral_mirroring = checkpoint
                                           ? origin->lateral_mirroring
                                           : allows_lateral_mirroring(settings, scheme, pretrained);
  count_used_cases(data);
  collect_errors(data.problems, [&] { check_room_for_scoring(data, HostBudget(settings)); });
  return data;
}

}  // namespace ingot::unet
