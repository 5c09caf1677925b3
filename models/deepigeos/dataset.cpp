#include "models/deepigeos/dataset.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
#include "models/run_files.h"

namespace ingot::deepigeos {
namespace {

using segmentation::CaseFiles;

std::span<const std::byte> bytes_of(const auto& values) { return std::as_bytes(std::span(values)); }

TensorFile file_of(const Sample& sample) {
  return {{{"image", HostTensor::of(sample.image)}, {"labels", HostTensor::of(sample.labels)}}, {}};
}

constexpr const char* kCure =
    "Train one with `ingot train pnet`, and give its run folder with --pnet";

bool has_name(const fs::path& run, const std::string& name) {
  try {
    const Json tree = read_document(run / kConfigFile);
    return tree.contains("name") && Settings(tree)["name"].text() == name;
  } catch (const InputError&) {
    return false;  // it is not a run
  }
}

fs::path run_named(const std::string& name, const fs::path& beside) {
  const fs::path folder = fs::canonical(beside).parent_path();
  if (fs::exists(folder / name)) return folder / name;
  std::vector<std::string> found;
  for (const fs::path& entry : visible_entries(folder)) {
    if (has_name(entry, name)) found.push_back(entry);
  }
  if (found.empty())
    refuse("R-Net's P-Net is missing: {} holds no run named \"{}\". {}", folder.string(), name,
           kCure);
  if (found.size() > 1)
    refuse("several P-Net runs are named \"{}\": {}. Choose one with --pnet", name,
           short_list(found));
  return found[0];
}

}  // namespace

LabelledData::LabelledData(const Config& config, const fs::path& folder,
                           const std::string& default_channel) {
  if (!fs::is_directory(folder) || fs::exists(find_child(folder, "dataset.json")) ||
      fs::exists(find_child(folder, "imagesTr"))) {
    dataset = segmentation::open_dataset(folder);
    default_folds = segmentation::default_folds;
    channel = config.chosen_channel(dataset.channel_names, default_channel);
  } else {
    const std::vector<std::string>& modalities = segmentation::brats_modalities();
    dataset = open_brats(folder, modalities[config.chosen_channel(modalities, default_channel)]);
    default_folds = upstream_folds;
  }
  if (dataset.scheme.targets.ignored_label >= 0) {
    refuse("{}: has an ignore label, and DeepIGeoS needs every voxel labelled. Use the unet recipe",
           folder.string());
  }
  options = config.read_options(int(dataset.channel_names.size()));
}

segmentation::Case LabelledData::read(const CaseFiles& files) const {
  segmentation::Case scan = read_case(files, options, dataset.scheme);
  with_context(image_of(files), [&] { reduce_to_channel(scan, channel); });
  return scan;
}

const fs::path& LabelledData::image_of(const CaseFiles& files) const {
  return files.images[std::ssize(files.images) == options.channels ? channel : 0];
}

TrainingData::TrainingData(LabelledData labelled, const TrainingConfig& config,
                           const RunContext& context, double spacing,
                           const std::function<void(const Index3&)>& check_size)
    : data(std::move(labelled)),
      spacing_(spacing),
      cache_(context.cache, CacheFolder::Kind::deepigeos) {
  const std::vector<CaseFiles>& files = data.dataset.cases;
  std::vector<std::string> problems = data.dataset.problems;
  std::vector<CaseId> known;
  collect_errors(problems, [&] { known = ids_of(files, config.patient); });
  // Skip the folds if files are missing, since the splits file would report those cases again.
  const bool has_folds = problems.empty();
  const auto choose = [&] {
    if (!has_folds) return;
    collect_errors(problems, [&] {
      split = choose_fold(data.dataset, config.fold, context.checked(known), data.default_folds);
    });
  };
  // A checked split depends on the cases' contents, so all are first prepared as training cases.
  split = choose_fold(data.dataset, std::nullopt, {});
  if (!context.checks_split()) choose();

  Digest all;
  std::vector<bool> has_foreground(files.size());
  cpu::ThreadPool pool(
      segmentation::case_threads(largest_case_bytes(files, spacing), config.host_budget));
  Progress progress("reading case", std::ssize(files));
  // The digest needs the voxels in order, so cases are read in chunks of one for each thread.
  for (int first = 0; first < std::ssize(files); first += pool.size()) {
    std::vector<std::vector<Entry>> entries(std::min<size_t>(pool.size(), files.size() - first));
    std::vector<std::vector<std::string>> errors(entries.size());
    pool.for_each(std::ssize(entries), [&](int64_t i) {
      collect_errors(errors[i], [&] { entries[i] = prepare(first + int(i), check_size); });
      for (const Entry& entry : entries[i])
        cache_.get({entry.first.key}, [&] { return file_of(entry.second); });
      progress.advance();
    });
    for (size_t i = 0; i < entries.size(); ++i) {
      std::ranges::move(errors[i], std::back_inserter(problems));
      for (const auto& [one, sample] : entries[i]) {
        all.add(files_of(one).name).add(one.validation ? "held out" : "trained on");
        all.add(bytes_of(sample.size)).add(bytes_of(sample.image)).add(bytes_of(sample.labels));
        has_foreground[one.source] = std::ranges::any_of(sample.labels, std::identity());
        if (has_folds) known[one.source].digest = one.scan.digest();
        cases.insert(one.validation ? cases.end() : cases.begin() + training_cases++, one);
      }
    }
  }
  if (context.checks_split()) {
    choose();
    assign_sides();
    all.add(to_json_text({split.training, split.validation}));
  }
  context.require_none(problems);
  if (std::ranges::none_of(std::span(cases).first(training_cases),
                           [&](const PreparedCase& one) { return has_foreground[one.source]; }))
    warn("every training case has an empty mask");
  ids = segmentation::run_cases(known, split);
  digest = all.hex();
}

void TrainingData::assign_sides() {
  for (PreparedCase& one : cases) one.validation = split.validates(files_of(one).name);
  std::erase_if(cases, [&](const PreparedCase& one) {
    return !one.validation && !split.trains(files_of(one).name);
  });
  std::ranges::stable_sort(cases, {}, &PreparedCase::validation);
  training_cases = int(std::ranges::count(cases, false, &PreparedCase::validation));
}

// Returns one entry if the case trains, and one if it validates.
std::vector<TrainingData::Entry> TrainingData::prepare(
    int source, const std::function<void(const Index3&)>& check_size) const {
  const CaseFiles& files = data.dataset.cases[source];
  const segmentation::Case scan = data.read(files);
  std::ranges::for_each(scan.warnings, warn);
  return with_context(data.image_of(files), [&] {
    const NetworkGrid grid(scan.image.geometry(), spacing_);
    if (!data.began_in_format_1) check_unit(scan.image.geometry(), spacing_);
    if (check_size) check_size(grid.size());
    const Sample whole = resampled(scan, grid);
    const CroppedSample part = cropped(whole, grid);
    std::vector<Entry> entries;
    const auto add = [&](bool validation, const CroppedSample& given) {
      const Sample& sample = given.sample;
      entries.emplace_back(
          PreparedCase{
              source,
              validation,
              given.grid,
              {.source = scan.source, .image = {scan.image.header}, .digests = scan.digests},
              std::ranges::min(sample.image),
              Digest().add(bytes_of(sample.image)).add(bytes_of(sample.labels))},
          sample);
    };
    if (split.trains(files.name)) add(false, part);
    if (split.validates(files.name))
      add(true, data.began_in_format_1 ? CroppedSample{grid, whole} : part);
    return entries;
  });
}

void TrainingData::read_into(const PreparedCase& one, std::span<std::byte> to) const {
  const auto read_again = [&] {
    for (const auto& [again, sample] : prepare(one.source, {})) {
      if (again.key.value() == one.key.value()) return file_of(sample);
    }
    refuse_changed_case(files_of(one));
  };
  cache_.read_into({one.key}, read_again, {"image", "labels"}, to);
}

ModelFile find_pnet(const TrainingConfig& config, const RunContext& context) {
  if (config.pnet_model.empty() && config.pnet_name.empty())
    refuse("R-Net refines a P-Net's masks, and no P-Net is given. {}", kCure);
  const fs::path path =
      config.pnet_model.empty() ? run_named(config.pnet_name, context.run) : config.pnet_model;
  ModelFile model =
      read_stage({"pnet.model", "pnet", "R-Net's P-Net", kCure}, path, context.pending_models);
  note("P-Net: {}", model.source.string());
  return model;
}

}  // namespace ingot::deepigeos
