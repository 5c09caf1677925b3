#include "models/deepigeos/data.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
#include "models/deepigeos/brats.h"

namespace ingot::deepigeos {
namespace {

using segmentation::CaseFiles;

struct Reading {
  std::vector<PreparedCase> uses;
  std::vector<std::string> faults;
};

// The case as it trains, as it validates, or both.
std::vector<PreparedCase> prepare(const LabelledData& data, const CaseFiles& files, double spacing,
                                  const segmentation::Fold& fold, const auto& admit) {
  const segmentation::Case scan = data.read(files);
  return with_context(data.image_of(files), [&] {
    const NetworkGrid grid(scan.image.geometry(), spacing);
    if (!data.began_in_format_1) check_unit(scan.image.geometry(), spacing);
    admit(grid.size());
    const Sample whole = resampled(scan, grid);
    const CroppedSample part = cropped(whole, grid);
    std::vector<PreparedCase> uses;
    const auto use = [&](bool held_out, const CroppedSample& given) {
      uses.push_back({files.name,
                      data.image_of(files),
                      held_out,
                      given.sample,
                      given.grid,
                      {scan.source, {scan.image.header}}});
    };
    if (std::ranges::binary_search(fold.training, files.name)) use(false, part);
    if (std::ranges::binary_search(fold.validation, files.name))
      use(true, data.began_in_format_1 ? CroppedSample{grid, whole} : part);
    return uses;
  });
}

void add_to(Digest& digest, const PreparedCase& prepared) {
  const auto bytes = [](const auto& values) { return std::as_bytes(std::span(values)); };
  const auto& [size, image, labels] = prepared.sample;
  digest.add(prepared.name).add(prepared.held_out ? "held out" : "trained on");
  digest.add(bytes(size)).add(bytes(image)).add(bytes(labels));
}

}  // namespace

LabelledData::LabelledData(const Settings& settings, const fs::path& folder,
                           const std::string& usual_channel) {
  if (!fs::is_directory(folder) || fs::exists(find_child(folder, "dataset.json")) ||
      fs::exists(find_child(folder, "imagesTr"))) {
    dataset = segmentation::open_dataset(folder);
    default_folds = segmentation::default_folds;
    channel = chosen_channel(settings, dataset.channel_names, usual_channel);
  } else {
    const std::vector<std::string>& modalities = brats_modalities();
    dataset = open_brats(folder, modalities[chosen_channel(settings, modalities, usual_channel)]);
    default_folds = upstream_folds;
  }
  if (dataset.scheme.targets.ignored_label >= 0) {
    refuse("{}: has an ignore label, and DeepIGeoS needs every voxel labelled. Use the unet recipe",
           folder.string());
  }
  rules = segmentation::ReadOptions::from(settings, int(dataset.channel_names.size()));
}

segmentation::Case LabelledData::read(const CaseFiles& files) const {
  segmentation::Case scan = read_case(files, rules, dataset.scheme);
  std::ranges::for_each(scan.warnings, warn);
  with_context(image_of(files), [&] { reduce_to_channel(scan, channel); });
  return scan;
}

const fs::path& LabelledData::image_of(const CaseFiles& files) const {
  return files.images[std::ssize(files.images) == rules.channels ? channel : 0];
}

TrainingData prepare_cases(const LabelledData& data, const Settings& settings, double spacing,
                           const std::function<void(const Index3&)>& admit,
                           const std::function<void(const PreparedCase&)>& take,
                           const ProcessGroup& group) {
  const std::optional<int> index = segmentation::fold_index(settings);
  TrainingData result{data.dataset.problems};
  segmentation::Fold fold;
  // A case with a missing file would be reported again, as one that the splits list in vain.
  if (result.problems.empty())
    collect_errors(result.problems,
                   [&] { fold = choose_fold(data.dataset, index, data.default_folds); });
  if (!index) fold.validation.clear();
  result.held_out = fold.validation;

  Digest digest;
  bool any_foreground = false;
  cpu::ThreadPool pool(*group.once_per_process([&] {
    return segmentation::case_threads(largest_case_bytes(data.dataset.cases, spacing),
                                      HostBudget(settings));
  }));
  Progress progress("reading case", std::ssize(data.dataset.cases));
  for (std::span rest = data.dataset.cases; !rest.empty();) {
    const auto chunk = rest.first(std::min<size_t>(pool.size(), rest.size()));
    rest = rest.subspan(chunk.size());
    const auto readings = group.once_per_process([&] {
      std::vector<Reading> read(chunk.size());
      pool.for_each(std::ssize(chunk), [&](int64_t i) {
        collect_errors(read[i].faults,
                       [&] { read[i].uses = prepare(data, chunk[i], spacing, fold, admit); });
        progress.advance();
      });
      return read;
    });
    for (const auto& [uses, faults] : *readings) {
      std::ranges::copy(faults, std::back_inserter(result.problems));
      for (const PreparedCase& use : uses) {
        add_to(digest, use);
        any_foreground |= !use.held_out && std::ranges::any_of(use.sample.labels, std::identity());
        take(use);
      }
    }
  }
  if (result.problems.empty() && !any_foreground) warn("every training case has an empty mask");
  result.digest = digest.hex();
  return result;
}

}  // namespace ingot::deepigeos
