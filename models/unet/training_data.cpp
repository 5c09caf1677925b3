#include "models/unet/training_data.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/tensor_cache.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
#include "models/unet/planner.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

// Raise it whenever `preprocess` would give another result.
constexpr std::string_view kCacheVersion = "unet-1";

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
    data.used_cases.push_back(i);
    attempt(data.problems, [&] {
      const CaseFingerprint& c = data.fingerprints[i];
      data.used_voxels += about(files.images[0], [&] {
        return volume(
            resizing_for(c.cropped_size, c.spacing, data.description.plan.preprocessing).to);
      });
    });
  }
}

class CaseCache {
 public:
  CaseCache(const PlannedData& data, const fs::path& folder)
      : data_(data), files_(folder / "cases") {}

  TrainingVolume get(int index) {
    const Preprocessing& plan = data_.description.plan.preprocessing;
    const Digest key =
        Digest().add(kCacheVersion).add(data_.fingerprints[index].digest).add(to_json(plan).dump());
    TensorFile file = files_.get(key, [&] { return prepare(index); });
    return {std::move(file.tensors.at("image")), std::move(file.tensors.at("labels")),
            plan.network_axis(data_.fingerprints[index].lateral_axis)};
  }

 private:
  TensorFile prepare(int index) const {
    const auto scan = read_case(data_.dataset.cases[index], data_.rules, data_.dataset.scheme);
    if (digest_of(scan) != data_.fingerprints[index].digest) {
      refuse("{}: its case changed while it was being read. Start again",
             data_.dataset.cases[index].label.string());
    }
    Preprocessed prepared = preprocess(scan.image, nonzero_box(scan.image), scan.labels,
                                       data_.description.plan.preprocessing);
    TensorFile file;
    file.tensors["image"] = std::move(prepared.image);
    file.tensors["labels"] = std::move(prepared.labels);
    return file;
  }

  const PlannedData& data_;
  TensorCache files_;
};

// Picks one voxel at random from each of `wanted` equal runs of a class's `count` voxels.
class LocationPicker {
 public:
  LocationPicker(int64_t count, int list)
      : count_(count),
        wanted_(std::max(std::min<int64_t>(count, 10'000), ceil_div<int64_t>(count, 100))),
        random_(0, 0, list, kernels::Use::locations) {
    aim();
  }

  void offer(int32_t voxel) {
    if (seen_++ != next_) return;
    picked.push_back(voxel);
    aim();
  }

  std::vector<int32_t> picked;

 private:
  void aim() {
    const int64_t run = std::ssize(picked);
    if (run == wanted_) return;
    const int64_t first = run * count_ / wanted_;
    next_ = first + random_.below(int((run + 1) * count_ / wanted_ - first));
  }

  int64_t count_, wanted_, seen_ = 0, next_ = -1;
  kernels::Random random_;
};

}  // namespace

std::string PlannedData::digest() const {
  Digest digest;
  for (const CaseFingerprint& c : fingerprints) digest.add(c.digest);
  return digest.add(to_json_text(description.to_json())).add(to_json_text(fold.training)).hex();
}

PlannedData plan_data(const Settings& settings, const fs::path& folder) {
  const PlanRequest request = PlanRequest::from(settings);
  const std::optional<int> fold = segmentation::fold_index(settings);
  segmentation::Dataset dataset = segmentation::open_dataset(folder);
  const auto rules = segmentation::ReadingRules::from(settings, int(dataset.channel_names.size()));
  auto [fingerprints, problems] = survey(dataset, rules);
  PlannedData data{std::move(dataset), rules, std::move(problems), std::move(fingerprints)};
  // A case with a missing file would be reported again, as one that the splits list in vain.
  if (data.dataset.problems.empty())
    attempt(data.problems, [&] { data.fold = choose_fold(data.dataset, fold); });
  if (!data.problems.empty()) return data;

  const segmentation::LabelScheme& scheme = data.dataset.scheme;
  const int labels = int(scheme.to_json().at("labels").size());
  data.description = {
      data.dataset.channel_names, scheme,
      about(folder,
            [&] {
              return make_plan(data.fingerprints, data.dataset.channel_names, labels, request);
            }),
      fold ? data.fold.validation : std::vector<std::string>{}, usual_orientation(data)};
  count_used_cases(data);
  return data;
}

StoredData store_data(const PlannedData& data, const fs::path& cache, const Runtime& runtime) {
  Device& device = *runtime.device;
  if (const size_t bytes = PatchStore::bytes_for(data.rules.channels, data.used_voxels);
      bytes > device.free_bytes()) {
    refuse(
        "{}: takes {} once preprocessed, and the device has {} free. Use fewer cases, a coarser "
        "plan.spacing "
        "or a larger device",
        data.dataset.folder.string(), format_bytes(double(bytes)),
        format_bytes(double(device.free_bytes())));
  }
  StoredData stored{PatchStore(device, data.rules.channels, data.used_voxels), {}, {}};
  CaseCache cases(data, cache);
  cpu::ThreadPool pool(segmentation::case_threads());
  Progress progress("preparing case", std::ssize(data.used_cases));
  for (size_t first = 0; first < data.used_cases.size(); first += pool.size()) {
    const auto volumes = runtime.rank.share([&] {
      std::vector<TrainingVolume> group(
          std::min<size_t>(pool.size(), data.used_cases.size() - first));
      pool.for_each(std::ssize(group), [&](int64_t i) {
        group[i] = cases.get(data.used_cases[first + i]);
        choose_locations(group[i], data.dataset.scheme.targets);
        progress.advance();
      });
      return group;
    });
    for (size_t i = 0; i < volumes->size(); ++i) {
      const int index = stored.store.add((*volumes)[i]);
      const std::string& name = data.dataset.cases[data.used_cases[first + i]].name;
      if (std::ranges::binary_search(data.fold.training, name)) stored.training.push_back(index);
      if (std::ranges::binary_search(data.fold.validation, name))
        stored.validation.push_back(index);
    }
  }
  return stored;
}

void choose_locations(TrainingVolume& volume, const Targets& targets) {
  std::vector<std::vector<int>> lists(
      targets.labels_of_output.begin() + targets.first_foreground_output(),
      targets.labels_of_output.end());
  const size_t foreground = lists.size();
  if (targets.ignored_label >= 0) {  // it is the highest, so this list has all the others
    std::vector<int>& labelled = lists.emplace_back(targets.ignored_label);
    std::iota(labelled.begin(), labelled.end(), 0);
  }

  const auto labels = volume.labels.values<int16_t>();
  std::vector<int64_t> counts(targets.label_count);
  for (const int16_t label : labels) {
    if (label >= 0) ++counts[label];
  }
  std::vector<LocationPicker> pickers;
  std::vector<std::vector<int>> lists_of_label(targets.label_count);
  for (int list = 0; list < std::ssize(lists); ++list) {
    int64_t count = 0;
    for (const int label : lists[list]) {
      count += counts[label];
      lists_of_label[label].push_back(list);
    }
    pickers.emplace_back(count, list);
  }
  for (int32_t voxel = 0; voxel < std::ssize(labels); ++voxel) {
    if (labels[voxel] < 0) continue;
    for (const int list : lists_of_label[labels[voxel]]) pickers[list].offer(voxel);
  }

  for (size_t list = 0; list < foreground; ++list) {
    if (!pickers[list].picked.empty()) volume.foreground.push_back(std::move(pickers[list].picked));
  }
  if (pickers.size() > foreground) volume.labelled = std::move(pickers.back().picked);
}

}  // namespace ingot::unet
