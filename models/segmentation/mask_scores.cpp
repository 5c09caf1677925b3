// `ingot evaluate --masks`: scores masks from anywhere, with no model. See scoring.h.
#include "io/console.h"
#include "models/recipes.h"
#include "models/segmentation/label_file.h"
#include "models/segmentation/scoring.h"

namespace ingot::segmentation {
namespace {

std::vector<fs::path> volumes_to_score(const fs::path& folder) {
  if (!fs::is_directory(folder)) refuse("{}: is not a folder. Check the path", folder.string());
  std::vector<fs::path> volumes = volumes_in(folder);
  if (volumes.empty()) refuse("{}: holds no volumes. Give the folder that does", folder.string());
  return volumes;
}

// Returns a case for each label, whose one image is its mask.
std::vector<CaseFiles> pair_masks(const fs::path& masks, const fs::path& labels) {
  std::vector<std::string> problems;
  std::map<std::string, CaseFiles> by_name;
  std::vector<std::string> names;
  for (const fs::path& label : volumes_to_score(labels)) {
    const std::string name = as_utf8(volume_stem(label));
    if (const auto [other, added] = by_name.emplace(name, CaseFiles{name, {}, label}); added) {
      names.push_back(name);
    } else {
      problems.push_back(fmt::format("{}: is a second label beside {}. Remove one", label.string(),
                                     other->second.label.filename().string()));
    }
  }
  const CaseNames known(names);
  std::vector<std::string> unlabelled;
  for (const fs::path& mask : volumes_to_score(masks)) {
    collect_errors(problems, [&] {
      const std::string name = known.meant_by(as_utf8(volume_stem(mask)));
      if (!by_name.contains(name)) return unlabelled.push_back(mask.filename());
      by_name.at(name).images.push_back(mask);
    });
  }
  std::vector<CaseFiles> cases;
  for (const auto& [name, files] : by_name) {
    if (files.images.empty()) {
      problems.push_back(
          fmt::format("{}: has no mask named {} in {}. Add it, or move the label away",
                      files.label.string(), name, masks.string()));
    } else if (files.images.size() > 1) {
      problems.push_back(fmt::format("{} and {} are both masks of {}. Remove one",
                                     files.images[0].string(), files.images[1].string(), name));
    }
    cases.push_back(files);
  }
  refuse_problems(masks, problems);
  if (!unlabelled.empty())
    warn(fmt::format("{}: has no label for {}, which are not scored", labels.string(),
                     short_list(unlabelled)));
  return cases;
}

// Looks where a data set keeps its dataset.json, and where nnU-Net's predictor puts a copy.
std::optional<LabelScheme> declared_scheme(const fs::path& masks, const fs::path& labels) {
  const fs::path above = fs::absolute(labels / "..").lexically_normal();
  for (const fs::path& folder : {labels, above, masks}) {
    const fs::path path = find_child(folder, "dataset.json");
    if (!fs::exists(path)) continue;
    const Json tree = read_document(path);
    note("the classes are those of {}", path.string());
    return with_context(path, [&] {
      return LabelScheme::parse(required_member(tree, "labels"),
                                find_member(tree, "regions_class_order"));
    });
  }
  return std::nullopt;
}

// Makes a class of each value that any mask or label holds.
LabelScheme scheme_of_values(std::span<const CaseFiles> cases, const fs::path& masks) {
  constexpr size_t kMostClasses = 1023;
  std::set<int> values{0};
  std::vector<std::string> problems;
  Progress progress("reading case", std::ssize(cases));
  for (const CaseFiles& files : cases) {
    for (const fs::path& path : {files.label, files.images[0]}) {
      collect_errors(problems, [&] {
        std::set<int> found = values;
        float last = 0;
        // Any other value is refused when the file is read as labels.
        for (const float value : read_mask(path).voxels) {
          if (std::exchange(last, value) != value && value > 0 && value <= UINT16_MAX)
            found.insert(int(std::lround(value)));
        }
        if (found.size() > kMostClasses + 1)
          refuse("{}: brings the classes to over {}. Check that it is not an image", path.string(),
                 kMostClasses);
        values = std::move(found);
      });
    }
    progress.advance();
  }
  refuse_problems(masks, problems);
  if (values.size() == 1) values.insert(1);
  Json labels = Json::object();
  for (const int value : values) labels[value == 0 ? "background" : std::to_string(value)] = value;
  return LabelScheme::parse(labels, nullptr);
}

// Keeps the ignore label, if the scheme has one.
LabelScheme merged_scheme(const LabelScheme& scheme) {
  if (scheme.targets.ignored_label < 0) return LabelScheme::binary();
  return LabelScheme::parse({{"background", 0}, {"foreground", 1}, {"ignore", 2}}, nullptr);
}

void merge_classes(std::vector<int16_t>& labels, const LabelScheme& scheme) {
  for (int16_t& label : labels)
    label = int16_t(label == scheme.targets.ignored_label ? 2 : label > 0);
}

}  // namespace

Settings mask_settings() {
  const Settings usual = builtin_recipe(kDefaultRecipe);
  return Settings(Json{{"data", {{"ignore_header_mismatch", false}, {"patient", "auto"}}},
                       {"metric",
                        {{"tolerance_mm", usual["metric.tolerance_mm"].value},
                         {"lesion_iou", usual["metric.lesion_iou"].value},
                         {"merge_classes", false}}}});
}

Evaluation evaluate_masks(const fs::path& masks, const fs::path& labels, const Settings& settings) {
  Schema schema(settings);
  const MetricConfig config = MetricConfig::from(schema);
  const bool merges = settings["metric.merge_classes"].flag();
  const ReadOptions options{1, settings["data.ignore_header_mismatch"].flag()};
  const std::vector<CaseFiles> cases = pair_masks(masks, labels);
  Selection selection{.cases = ids_of(cases, PatientRule(settings["data.patient"]))};
  const std::optional<LabelScheme> declared = declared_scheme(masks, labels);
  const LabelScheme scheme = declared ? *declared : scheme_of_values(cases, masks);

  Evaluator evaluator(merges ? merged_scheme(scheme) : scheme, config);
  std::vector<std::string> problems;
  Progress progress("scoring case", std::ssize(cases));
  for (const CaseFiles& files : cases) {
    collect_errors(problems, [&] {
      LabelFile label(files.label, scheme);
      Volume stored = read_mask(files.images[0]);
      // Many tools save a mask in their own order of axes.
      if (!options.ignore_header_mismatch)
        reorient(stored, stored.geometry().reoriented(label.header().geometry.orientation()));
      // A mask of all classes as one holds 1, whether or not that is declared.
      const bool is_merged = merges && stored.channels == 1 && std::ranges::max(stored.voxels) <= 1;
      LabelFile mask(files.images[0], std::move(stored),
                     is_merged ? LabelScheme::binary() : scheme);
      const VolumeHeader grid = common_grid(label, mask);
      std::vector<int16_t> labelled = std::move(label).on_grid(grid, files.images[0], options);
      std::vector<int16_t> predicted = std::move(mask).on_grid(grid, files.label, options);
      if (merges) merge_classes(labelled, scheme);
      if (merges && !is_merged) merge_classes(predicted, scheme);
      // After an error, the remaining cases are only checked.
      if (problems.empty()) evaluator.add(files.name, labelled, predicted, grid.geometry);
    });
    progress.advance();
  }
  refuse_problems(masks, problems);
  Evaluation result = evaluator.evaluation(std::move(selection));
  result.add_interval();
  return result;
}

}  // namespace ingot::segmentation
