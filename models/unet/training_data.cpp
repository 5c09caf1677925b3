#include "models/unet/training_data.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/unet/planner.h"
#include "models/unet/prediction_memory.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

// Warns of the cases that have another.
std::string usual_orientation(const PlannedData& data) {
  std::map<std::string, std::vector<std::string>> cases_by_orientation;
  for (size_t i = 0; i < data.fingerprints.size(); ++i) {
    cases_by_orientation[data.fingerprints[i].orientation].push_back(data.dataset.cases[i].name);
  }
  const auto usual = std::ranges::max_element(cases_by_orientation, {},
                                              [](auto& entry) { return entry.second.size(); });
  for (const auto& [orientation, names] : cases_by_orientation) {
    if (orientation != usual->first)
      warn(segmentation::orientation_warning(short_list(names), orientation, usual->first));
  }
  return usual->first;
}

void count_used_cases(PlannedData& data) {
  for (int i = 0; i < std::ssize(data.dataset.cases); ++i) {
    const segmentation::CaseFiles& files = data.dataset.cases[i];
    if (!std::ranges::binary_search(data.fold.training, files.name) &&
        !std::ranges::binary_search(data.fold.validation, files.name)) {
      continue;
    }

    attempt(data.problems, [&] {
      const CaseFingerprint& c = data.fingerprints[i];
      const Preprocessing& plan = data.description.plan.preprocessing;
      const Index3 size =
          about(files.images[0], [&] { return resizing_for(c.cropped_size, c.spacing, plan).to; });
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
  return digest.add(to_json_text(description.to_json())).add(to_json_text(fold.training)).hex();
}

PlannedData plan_data(const Settings& settings, const fs::path& folder,
                      const std::optional<GivenPlan>& given) {
  const PlanRequest request = PlanRequest::from(settings);
  const std::optional<int> fold = segmentation::fold_index(settings);
  segmentation::Dataset dataset = segmentation::open_dataset(folder);
  dataset.splits = settings.text("data.splits");
  if (given) given->check_channels(dataset);
  const auto rules = segmentation::ReadingRules::from(settings, int(dataset.channel_names.size()));
  auto [fingerprints, problems] = survey(dataset, rules, HostBudget(settings));
  PlannedData data{std::move(dataset), rules, std::move(problems), std::move(fingerprints)};
  // A case with a missing file would be reported again, as one that the splits list in vain.
  if (data.dataset.problems.empty())
    attempt(data.problems, [&] { data.fold = choose_fold(data.dataset, fold); });
  if (!data.problems.empty()) return data;

  const segmentation::LabelScheme& scheme = data.dataset.scheme;
  const int labels = int(scheme.to_json().at("labels").size());
  const Plan own = about(folder, [&] {
    return make_plan(data.fingerprints, data.dataset.channel_names, labels, request);
  });
  data.description = {
      data.dataset.channel_names, scheme, given ? given->in_place_of(own, request) : own,
      fold ? data.fold.validation : std::vector<std::string>{}, usual_orientation(data)};
  count_used_cases(data);
  attempt(data.problems, [&] { check_room_for_scoring(data, HostBudget(settings)); });
  return data;
}

}  // namespace ingot::unet
