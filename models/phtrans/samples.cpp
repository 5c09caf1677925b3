// Preprocesses and caches the samples, and orders them for each epoch. See dataset.h.
#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
#include "models/data/loader.h"
#include "models/phtrans/crops.h"
#include "models/phtrans/dataset.h"
#include "models/segmentation/device_image.h"
#include "models/segmentation/names.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/resample.h"

namespace ingot::phtrans {
namespace {

using segmentation::Case;
using segmentation::CaseFiles;

constexpr std::string_view kSampleVersion = "phtrans 1";
// Changing this renews the cache but, unlike the above, lets stored runs resume.
constexpr int kStatsVersion = 2;

// Hashes a file's raw bytes, since decompressing thousands of CTs only to find them in the cache
// would take many minutes. A volume whose voxels lie in other files has to be decoded.
void add_file(Digest& digest, const fs::path& path) {
  if (!is_detached_header(path) && !fs::is_directory(path)) {
    for (const fs::path& file : is_picture_name(path) ? files_of_volume(path) : std::vector{path})
      digest.add(read_file(file, size_t{32} << 30));
    return;
  }
  const Volume contents = read_volume(path);
  digest.add(contents.geometry().text()).add(std::as_bytes(std::span(contents.voxels)));
}

// Returns a threshold on a component's size, as a fraction of the largest, at which the crop still
// covers all of the case's labels but specks. It allows for a component being predicted at half its
// size.
double locating_share_of(const std::vector<uint8_t>& mask, const Geometry& grid, double margin_mm) {
  const auto box_above = [&](double share, double margin) {
    std::vector<uint8_t> kept = mask;
    segmentation::keep_largest_components(kept, grid.size, share);
    return box_around_mask(kept, grid.size, grid, margin);
  };
  const Box wanted = box_above(segmentation::kSpeckShare, 0);
  double share = kDefaultLocatingShare;
  while (2 * share > segmentation::kSpeckShare) {
    Box box = box_above(2 * share, margin_mm);
    const Index3 size = box.size;
    box.include(wanted);
    if (box.size == size) break;
    share /= 2;
  }
  return share;
}

CaseStats stats_of(const Case& scan, const Description& description, double margin_mm) {
  std::string present(256, '0');
  std::vector<uint8_t> targets(scan.labels.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    present[scan.labels[i]] = '1';
    targets[i] = description.fine ? uint8_t(scan.labels[i]) : uint8_t(scan.labels[i] > 0);
  }
  const Json smallest = segmentation::smallest_components(targets, scan.image.geometry().size,
                                                          description.outputs().targets.outputs());
  const Json locating_share = description.fine
                                  ? kDefaultLocatingShare
                                  : locating_share_of(targets, scan.image.geometry(), margin_mm);
  return {{"digest", std::to_string(scan.digest())},
          {"locating_share", locating_share.dump()},
          {"warnings", as_utf8(fmt::format("{}", fmt::join(scan.warnings, "; ")))},
          {"classes", present},
          {"smallest_components", smallest.dump()}};
}

// Returns the grid that a run of format 1 trained on. Such a run did not permute the axes, and only
// flipped those with a negative diagonal entry in the RAS affine.
Geometry only_flipped(Geometry grid) {
  for (int a = 0; a < 3; ++a) {
    if (grid.axes[a][2 - a] * (a == 0 ? 1 : -1) < 0) grid.axes[a] = difference({}, grid.axes[a]);
  }
  return grid;
}

Vector3 median_spacing(std::span<const Geometry> grids, const std::string& orientation) {
  Vector3 median{};
  for (int a = 0; a < 3; ++a) {
    std::vector<double> sizes;
    for (const Geometry& grid : grids) sizes.push_back(grid.reoriented(orientation).spacing[a]);
    std::ranges::sort(sizes);
    median[a] = sizes[sizes.size() / 2];
  }
  return median;
}

// Returns the labels in `among` that no case contains.
std::vector<int> absent_classes(std::span<const CaseStats> cases, std::vector<int> among) {
  std::erase_if(among, [&](int label) {
    return std::ranges::any_of(
        cases, [&](const CaseStats& found) { return found.at("classes").at(label) == '1'; });
  });
  return among;
}

void warn_of_absent_classes(std::span<const CaseStats> labelled, std::span<const CaseStats> pseudo,
                            const segmentation::LabelScheme& scheme) {
  const auto names = [&](const std::vector<int>& labels) {
    std::vector<std::string> list;
    std::ranges::transform(labels, std::back_inserter(list),
                           [&](int label) { return scheme.output_names[label]; });
    return short_list(list);
  };
  std::vector<int> classes(scheme.output_names.size() - 1);
  std::iota(classes.begin(), classes.end(), 1);
  const std::vector<int> unlabelled = absent_classes(labelled, classes);
  if (!unlabelled.empty()) warn(fmt::format("no labelled case has {}", names(unlabelled)));
  std::erase_if(classes, [&](int label) { return std::ranges::binary_search(unlabelled, label); });
  if (const std::vector<int> lost = absent_classes(pseudo, classes);
      !pseudo.empty() && !lost.empty())
    warn(fmt::format("no pseudo-label has {}. Check that a fine model wrote them", names(lost)));
}

}  // namespace

Sample preprocess(const Case& scan, const Description& description, double margin_mm) {
  const Geometry& grid = scan.image.geometry();
  const Box box =
      description.fine ? box_around_labels(scan.labels, grid, margin_mm) : Box{{}, grid.size};
  const Index3& size = description.architecture.size();
  std::vector<float> image =
      segmentation::resize_cubic(crop(scan.image.channel(0), grid.size, box), {box.size, size});
  standardise(image, 0);
  std::vector<uint8_t> labels = resize_nearest(scan.labels, grid.size, box, size);
  if (!description.fine) {
    for (uint8_t& label : labels) label = label > 0;
    segmentation::fill_holes(labels, size);
  }
  const Shape shape(size.begin(), size.end());
  return {HostTensor::of(image, shape), HostTensor::of(labels, shape)};
}

Samples::Samples(const TrainingConfig& config, const RunContext& context)
    : dataset_(labelled_cases(context.data, config, segmentation::flare_scheme(config.classes),
                              /*inherited=*/false, /*reads_nested=*/!context.began_in_format_1())),
      description_(config.schema, dataset_.scheme),
      margin_mm_(config.margin_mm),
      cache_(context.cache, CacheFolder::Kind::phtrans) {
  const std::vector<CaseFiles> pseudo = pseudo_labelled_cases(config, dataset_);
  // Copies show only once the cases are read. Until then, a fold by names alone says which are
  // used. Skip the folds if files are missing, since the splits file would report those cases
  // again.
  const bool has_folds = dataset_.problems.empty();
  const Split fold = choose_fold(dataset_, has_folds ? config.fold : std::nullopt, {});
  std::erase_if(dataset_.cases, [&](const CaseFiles& files) {
    return !fold.trains(files.name) && !fold.validates(files.name);
  });
  cases_ = dataset_.cases;
  cases_.insert(cases_.end(), pseudo.begin(), pseudo.end());
  describe_grids(config, context, fold);
  keys_.resize(cases_.size());
  std::vector<std::vector<std::string>> problems(cases_.size());
  std::vector<CaseStats> stats(cases_.size());
  Progress progress("preparing case", std::ssize(cases_));
  const int threads = segmentation::case_threads(largest_case_bytes(cases_), config.host_budget);
  cpu::ThreadPool(threads).for_each(std::ssize(cases_), [&](int64_t i) {
    collect_errors(problems[i], [&] {
      if (context.runtime) keys_[i] = key_of(cases_[i]);
      stats[i] = context.runtime
                     ? cache_.get(entry_of(int(i)), [&] { return prepare(int(i)); }).metadata
                     : stats_of(read(int(i)), description_, margin_mm_);
    });
    progress.advance();
  });
  for (size_t i = 0; i < cases_.size(); ++i) {
    if (const std::string& text = stats[i]["warnings"]; !text.empty()) warn(text);
    std::ranges::move(problems[i], std::back_inserter(dataset_.problems));
  }
  if (has_folds) collect_errors(dataset_.problems, [&] { choose_cases(config, context, stats); });
  context.require_none(dataset_.problems);
  const auto labelled = std::span(stats).first(labelled_);
  std::vector<double>& smallest = description_.smallest_components;
  smallest.assign(description_.outputs().output_names.size(), 1.0);
  for (const CaseStats& found : labelled) {
    const Json own = Json::parse(found.at("smallest_components"));
    for (size_t c = 0; c < smallest.size(); ++c)
      smallest[c] = std::min<double>(smallest[c], own.at(c));
    description_.locating_share =
        std::min<double>(description_.locating_share, Json::parse(found.at("locating_share")));
  }
  if (description_.fine) {
    warn_of_absent_classes(labelled, std::span(stats).subspan(labelled_, pseudo_labelled_),
                           dataset_.scheme);
  }
}

void Samples::describe_grids(const Config& config, const RunContext& context, const Split& fold) {
  const ModelFile* origin = context.origin();
  std::vector<CaseFiles> trained = dataset_.cases;
  std::erase_if(trained, [&](const CaseFiles& files) { return !fold.trains(files.name); });
  std::vector<Geometry> grids = grids_of(trained);
  const std::string stored = origin ? read_description<Description>(*origin).orientation : "";
  std::string& orientation = description_.orientation;
  orientation = segmentation::orientation_of(config.orientation, stored);
  if (orientation.empty() && description_.oriented && !context.checkpoint) orientation = "RAS";
  if (orientation.empty()) {
    std::vector<Geometry> seen = grids;
    if (description_.oriented) std::ranges::transform(grids, seen.begin(), only_flipped);
    orientation = segmentation::majority_orientation(seen);
  }
  if (!grids.empty()) {
    description_.spacing = median_spacing(grids, orientation);
    warn_if_in_metres(dataset_.folder, *description_.spacing);
  }
  options_ = description_.read_options(config);
  if (context.began_in_format_1()) {
    options_.accepts_blank = true;
    options_.expected_spacing.reset();
  }
}

void Samples::choose_cases(const TrainingConfig& config, const RunContext& context,
                           std::vector<CaseStats>& stats) {
  std::vector<CaseId> ids = ids_of(cases_, config.patient);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (stats[i].contains("digest")) ids[i].digest = std::stoull(stats[i]["digest"]);
  }
  const auto labelled = std::span(ids).first(dataset_.cases.size());
  const Split fold = choose_fold(dataset_, config.fold, context.checked(labelled));
  ids_ = segmentation::run_cases(labelled, fold);
  labelled_ = int(ids_.training.size());
  pseudo_labelled_ = int(ids.size() - labelled.size());
  ids_.training.insert(ids_.training.end(), ids.end() - pseudo_labelled_, ids.end());

  std::vector<size_t> order;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i >= labelled.size() || fold.trains(ids[i].name)) order.push_back(i);
  }
  for (size_t i = 0; i < labelled.size(); ++i) {
    if (fold.validates(ids[i].name)) order.push_back(i);
  }
  const auto reorder = [&](auto& items) {
    const auto before = std::exchange(items, {});
    for (const size_t i : order) items.push_back(before[i]);
  };
  reorder(cases_);
  reorder(keys_);
  reorder(stats);
}

Digest Samples::key_of(const CaseFiles& files) const {
  Digest key;
  key.add(kSampleVersion)
      .add(fmt::format("{} {} {} {} {} {} {}", description_.fine, description_.oriented,
                       fmt::join(description_.architecture.size(), ","),
                       description_.fine ? margin_mm_ : 0, fmt::join(dataset_.scheme.values, ","),
                       options_.ignore_header_mismatch, options_.resample_sheared));
  for (const fs::path& image : files.images) add_file(key, image);
  add_file(key, files.label);
  return key;
}

Case Samples::read(int index) const {
  const CaseFiles& files = cases_[index];
  Case scan = read_case(files, options_, dataset_.scheme);
  if (std::ranges::max(scan.labels) == 0)
    scan.warnings.push_back(fmt::format("{}: has no foreground, so the whole scan is its sample",
                                        files.label.string()));
  return scan;
}

CacheKey Samples::entry_of(int index) const {
  return {Digest(keys_[index])
              .add(fmt::format("{} {} {}", kStatsVersion, options_.orientation, margin_mm_))};
}

TensorFile Samples::prepare(int index) const {
  const Case scan = read(index);
  if (key_of(cases_[index]).value() != keys_[index].value()) refuse_changed_case(cases_[index]);
  Sample sample = preprocess(scan, description_, margin_mm_);
  return {{{"image", std::move(sample.image)}, {"labels", std::move(sample.labels)}},
          stats_of(scan, description_, margin_mm_)};
}

Sample Samples::get(int index) const {
  TensorFile file = cache_.get(entry_of(index), [&] { return prepare(index); });
  return {std::move(file.tensors.at("image")), std::move(file.tensors.at("labels"))};
}

void Samples::read_into(int index, std::span<std::byte> to) const {
  cache_.read_into(entry_of(index), [&] { return prepare(index); }, {"image", "labels"}, to);
}

std::string Samples::digest() const {
  Digest digest;
  for (const Digest& key : keys_) digest.add(key.hex());
  return digest.add(fmt::format("{} {}", labelled_, pseudo_labelled_)).hex();
}

std::vector<int> epoch_samples(int count, int labelled, int pseudo_labelled, uint64_t seed,
                               int64_t epoch) {
  kernels::Random random(seed, epoch, 0, kernels::Use::epoch_filling);
  const int first_turn = random.below(labelled);
  std::vector<int> samples = epoch_order(count, seed, epoch);
  for (int& place : samples) {
    place = place < labelled || pseudo_labelled == 0 ? (first_turn + place) % labelled
                                                     : labelled + random.below(pseudo_labelled);
  }
  return samples;
}

}  // namespace ingot::phtrans
