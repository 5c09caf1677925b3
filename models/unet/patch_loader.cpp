// Preprocesses and caches the cases, and crops training patches from them. See dataset.h.
#include "io/console.h"
#include "io/text.h"
#include "kernels/core/random.h"
#include "kernels/cpu/thread_pool.h"
#include "models/unet/dataset.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

// Stratified sampling: picks one voxel at random from each of `wanted_` equal runs of a class's
// `count` voxels.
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

// Raise this version whenever PatchLoader::prepare changes its result.
constexpr std::string_view kCacheVersion = "unet-2";

// Returns text that tells apart the plans whose cases may lie in the cache side by side. Those that
// preprocess alike, as 3d_fullres does for every planner, share their cases.
std::string origin_of(const Plan& plan, const TrainingConfig& config) {
  using enum PlannedConfiguration;
  const auto value_of = [&](const char* key) { return to_json_text(config.schema[key].value); };
  std::string configuration = to_json_text(name_of(plan.preprocessing.planar ? slices : fullres));
  if (named_configuration(config) == lowres)
    configuration = name_of(lowres) + value_of("plan.planner");
  if (!config.plan_file.empty() && !config.schema["plan.configuration"].is_auto())
    configuration = value_of("plan.configuration");
  return value_of("plan.spacing") + value_of("plan.file") + configuration + value_of("pretrained");
}

}  // namespace

Locations choose_locations(std::span<const int16_t> labels, const Targets& targets) {
  std::vector<std::vector<int>> lists(
      targets.labels_of_output.begin() + targets.first_foreground_output(),
      targets.labels_of_output.end());
  const size_t foreground = lists.size();
  if (targets.ignored_label >= 0) {  // that is the highest label, so list all below it
    std::vector<int>& labelled = lists.emplace_back(targets.ignored_label);
    std::iota(labelled.begin(), labelled.end(), 0);
  }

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

  Locations chosen;
  const auto append = [&](const std::vector<int32_t>& voxels) {
    chosen.voxels.insert(chosen.voxels.end(), voxels.begin(), voxels.end());
    chosen.list_ends.push_back(int32_t(chosen.voxels.size()));
  };
  append(pickers.size() > foreground ? pickers.back().picked : std::vector<int32_t>());
  for (size_t list = 0; list < foreground; ++list) {
    if (!pickers[list].picked.empty()) append(pickers[list].picked);
  }
  return chosen;
}

// `values(name, T{})` returns the named tensor as a span of T.
TrainingVolume PatchLoader::view_of(const UsedCase& used, const auto& values) const {
  const int lateral_axis = data_->fingerprints[used.index].lateral_axis;
  return {used.size,
          values("image", float{}),
          values("labels", int16_t{}),
          data_->description.plan.preprocessing.network_axis(lateral_axis),
          values("locations", int32_t{}),
          values("list_ends", int32_t{})};
}

PatchLoader::PatchLoader(std::shared_ptr<const PlannedData> data, const TrainingConfig& config,
                         const fs::path& cache, Runtime& runtime)
    : data_(std::move(data)), device_(*runtime.device), cache_(cache, CacheFolder::Kind::unet) {
  plan_origin_ = origin_of(data_->description.plan, config);
  for (int place = 0; place < std::ssize(data_->used); ++place) {
    const std::string& name = data_->dataset.cases[data_->used[place].index].name;
    if (data_->split.trains(name)) pools_[int(Pool::training)].push_back(place);
    if (data_->split.validates(name)) pools_[int(Pool::validation)].push_back(place);
  }
  if (data_->lowres) predict_previous_stage(config, runtime);
  const size_t budget = config.trainer.data_budget.bytes(runtime);
  if (const size_t bytes = data_->channels().bytes_for(data_->used_voxels); bytes <= budget) {
    store_.emplace(device_, data_->channels(), data_->used_voxels);
  } else {
    note(
        "the data takes {}, and run.data_gb allows {}, so patches are read from the cache for each "
        "step",
        format_bytes(double(bytes)), format_bytes(double(budget)));
  }
  prepare_all(config.host_budget, runtime.group);
}

PatchCropper PatchLoader::cropper(Pool pool, Value step, const std::vector<int16_t>& opposite) {
  return [=, this](const kernels::PatchParams& params) {
    const std::vector<int>& places = pools_[int(pool)];
    if (store_) return store_->crop(step, places, params, opposite);
    const auto open = [this, &places](int index) {
      const UsedCase& used = data_->used[places[index]];
      const auto file = cache_.map(key_of(used), [&] { return prepare(used); });
      TrainingVolume view =
          view_of(used, [&]<class T>(const char* name, T) { return file->values<T>(name); });
      view.owner = file;
      return view;
    };
    return streams_[int(pool)]
        .emplace(device_, data_->channels(), int(places.size()), open, params)
        .crop(*step.graph, opposite);
  };
}

void PatchLoader::load(Pool pool, int64_t step) {
  if (auto& stream = streams_[int(pool)]) stream->load(step);
}

// Each rank puts its share of the predictions in the cache. A process then makes any that it still
// lacks, since another host may have another cache.
void PatchLoader::predict_previous_stage(const Config& config, Runtime& runtime) {
  const LowresFolds& lowres = data_->lowres.value();
  const auto predict_every = [&](size_t stride, size_t first) {
    Progress progress("predicting the first stage of case",
                      std::ssize(data_->used) / int64_t(stride) + 1);
    for (size_t fold = 0; fold < lowres.count(); ++fold) {
      std::unique_ptr<ConfigurationPredictor> predictor;
      for (size_t i = first; i < data_->used.size(); i += stride) {
        const UsedCase& used = data_->used[i];
        const segmentation::CaseFiles& files = data_->dataset.cases[used.index];
        if (lowres.fold_of(files.name) != fold) continue;
        cache_.keep(previous_stage_key(used), [&] {
          if (!predictor) predictor = lowres.predictor(fold, config, runtime);
          const segmentation::Case scan = read_unchanged(used);
          return encode_runs(
              with_context(files.images[0], [&] { return predictor->labels(scan.image); }));
        });
        progress.advance();
      }
    }
    return true;
  };
  const ProcessGroup& group = runtime.group;
  predict_every(group.size(), group.rank());
  group.barrier();
  if (group.size() > 1) group.once_per_process([&] { return predict_every(1, 0); });
}

void PatchLoader::prepare_all(const HostBudget& budget, const ProcessGroup& group) {
  int64_t largest = 0;
  for (const auto& [index, size] : data_->used)
    largest = std::max({largest, volume(size), volume(data_->fingerprints[index].size)});
  const auto threads = group.once_per_process([&] {
    return segmentation::case_threads(segmentation::case_bytes(data_->options.channels, largest),
                                      budget);
  });
  cpu::ThreadPool pool(*threads);
  Progress progress("preparing case", std::ssize(data_->used));
  for (std::span rest = data_->used; !rest.empty();) {
    const auto chunk = rest.first(std::min<size_t>(pool.size(), rest.size()));
    rest = rest.subspan(chunk.size());
    const auto files = group.once_per_process([&] {
      std::vector<TensorFile> made(chunk.size());
      pool.for_each(std::ssize(chunk), [&](int64_t i) {
        const auto make = [&] { return prepare(chunk[i]); };
        if (store_) {
          made[i] = cache_.get(key_of(chunk[i]), make);
        } else {
          cache_.keep_unverified(key_of(chunk[i]), make);
        }
        progress.advance();
      });
      return made;
    });
    for (size_t i = 0; store_ && i < chunk.size(); ++i) {
      const NamedTensors& tensors = (*files)[i].tensors;
      store_->add(view_of(
          chunk[i], [&]<class T>(const char* name, T) { return tensors.at(name).values<T>(); }));
    }
  }
}

CacheKey PatchLoader::key_of(const UsedCase& used) const {
  const Description& description = data_->description;
  const Digest variant = Digest().add(to_json_text(to_json(description.plan.preprocessing)));
  Digest source = Digest()
                      .add(kCacheVersion)
                      .add(data_->fingerprints[used.index].digest)
                      .add(to_json_text(description.scheme.targets.labels_of_output))
                      .add(std::to_string(description.scheme.targets.ignored_label))
                      .add(plan_origin_);
  if (data_->lowres) source.add(previous_stage_key(used).source.hex());
  return {source, variant};
}

CacheKey PatchLoader::previous_stage_key(const UsedCase& used) const {
  return {Digest()
              .add(kCacheVersion)
              .add(data_->fingerprints[used.index].digest)
              .add(data_->lowres.value().digest_for(data_->dataset.cases[used.index].name))};
}

segmentation::Case PatchLoader::read_unchanged(const UsedCase& used) const {
  const segmentation::CaseFiles& files = data_->dataset.cases[used.index];
  segmentation::Case scan = read_case(files, data_->options, data_->dataset.scheme);
  if (digest_of(scan) != data_->fingerprints[used.index].digest) refuse_changed_case(files);
  return scan;
}

TensorFile PatchLoader::prepare(const UsedCase& used) {
  const segmentation::Case scan = read_unchanged(used);
  const Box box = nonzero_box(scan.image);
  const Preprocessing& plan = data_->description.plan.preprocessing;
  Preprocessed prepared = preprocess(scan.image, box, scan.labels, plan);
  const Locations locations =
      choose_locations(prepared.labels.values<int16_t>(), data_->dataset.scheme.targets);
  if (data_->lowres) {
    const std::vector<int16_t> predicted =
        decode_runs(cache_.get(previous_stage_key(used), []() -> TensorFile {
          throw std::runtime_error(
              "a prediction of the first stage has gone from the cache. Pass --resume");
        }));
    const auto labels = prepared.labels.values<int16_t>();
    std::vector<int16_t> both = preprocess_previous_stage(scan.image, box, predicted, plan);
    both.insert(both.begin(), labels.begin(), labels.end());
    prepared.labels = HostTensor::of(both);
  }
  TensorFile file;
  file.tensors["image"] = std::move(prepared.image);
  file.tensors["labels"] = std::move(prepared.labels);
  file.tensors["locations"] = HostTensor::of(locations.voxels);
  file.tensors["list_ends"] = HostTensor::of(locations.list_ends);
  return file;
}

}  // namespace ingot::unet
