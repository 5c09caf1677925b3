#include "models/phtrans/dataset.h"

#include <set>

#include "io/console.h"
#include "io/text.h"

namespace ingot::phtrans {
namespace {

using segmentation::CaseFiles;
using segmentation::Dataset;

fs::path folder_of(const Setting& setting) {
  if (!fs::is_directory(setting.text())) setting.reject("a folder");
  return setting.text();
}

// Finds the images and labels folders in `folder`, or else in exactly one folder up to `levels`
// below it. Returns empty paths if there are none.
std::array<fs::path, 2> own_images_and_labels(const fs::path& folder, int levels = 3) {
  for (const std::string ending : {"", "Tr"}) {
    std::array pair{find_child(folder, "images" + ending), find_child(folder, "labels" + ending)};
    if (fs::is_directory(pair[0]) && fs::is_directory(pair[1])) return pair;
  }
  std::array<fs::path, 2> found;
  for (const fs::path& entry : levels > 0 ? visible_entries(folder) : std::vector<fs::path>()) {
    if (!fs::is_directory(entry)) continue;
    auto pair = own_images_and_labels(entry, levels - 1);
    if (pair[0].empty()) continue;
    if (!found[0].empty())
      refuse("{} and {} both have labelled scans. Give the folder of one",
             found[0].parent_path().string(), pair[0].parent_path().string());
    found = std::move(pair);
  }
  return found;
}

std::array<fs::path, 2> images_and_labels(const fs::path& folder, const Config& config) {
  if (auto own = own_images_and_labels(folder); !own[0].empty()) return own;
  if (config.labels.text().empty()) {
    refuse(
        "{}: has no images/ and labels/. Give the folder that holds those, or give the images' own "
        "with --set data.labels=DIR",
        folder.string());
  }
  return {folder, folder_of(config.labels)};
}

}  // namespace

Dataset labelled_cases(const fs::path& folder, const Config& config,
                       const segmentation::LabelScheme& fallback, bool inherited,
                       bool reads_nested) {
  if (!fs::is_directory(folder)) refuse("{}: is not a folder. Check the path", folder.string());
  const bool is_described = fs::exists(find_child(folder, "dataset.json"));
  if (!inherited && !config.labels.text().empty() &&
      (is_described || !own_images_and_labels(folder)[0].empty())) {
    refuse(
        "{}: has labels of its own, and data.labels names others. Give the images' own folder as "
        "--data, or leave that out",
        folder.string());
  }
  if (is_described) {
    const bool flat = fs::is_directory(find_child(folder, "images"));
    Dataset dataset = segmentation::open_dataset(folder, flat ? "" : "Tr");
    if (dataset.channel_names.size() != 1)
      refuse("{}: has {} channels, and PHTrans takes one. Keep one, or train unet", folder.string(),
             dataset.channel_names.size());
    return dataset;
  }
  const auto [images, labels] = images_and_labels(folder, config);
  const fs::path beside = find_child((images / "..").lexically_normal(), "dataset.json");
  if (fs::exists(beside) && images != folder && reads_nested)
    return labelled_cases(images.parent_path(), config, fallback, inherited);
  if (fs::exists(beside))
    warn(fmt::format(
        "{}: is not read, so the classes are data.classes. To read it, give its folder as --data",
        beside.string()));
  Dataset dataset{folder, {"CT"}, fallback};
  dataset.cases = segmentation::pair_folders(images, labels, dataset.problems);
  if (dataset.cases.empty() && dataset.problems.empty()) {
    refuse("{}: has no cases. Put volumes such as a_0000.nii.gz in it, and a.nii.gz in {}",
           images.string(), labels.string());
  }
  return dataset;
}

std::vector<CaseFiles> pseudo_labelled_cases(const TrainingConfig& config, Dataset& labelled) {
  if (config.pseudo_images.text().empty() && config.pseudo_labels.text().empty()) return {};
  const fs::path images = folder_of(config.pseudo_images);
  const fs::path labels = folder_of(config.pseudo_labels);
  std::vector<std::string> unlabelled;  // a teacher may have failed on a few
  std::vector<CaseFiles> cases =
      segmentation::pair_folders(images, labels, labelled.problems, &unlabelled);
  if (cases.empty() && unlabelled.empty())
    refuse("{}: has no scans directly in it. Put them all in that one folder", images.string());
  if (cases.empty()) {
    refuse("{}: has no mask for any scan in {}. Write them with `ingot predict`", labels.string(),
           images.string());
  }
  if (!unlabelled.empty())
    warn(fmt::format("{}: has no mask for {}, which are left out", labels.string(),
                     short_list(unlabelled)));

  std::set<fs::path> known;
  for (const CaseFiles& files : labelled.cases) known.insert(fs::weakly_canonical(files.images[0]));
  const size_t repeated = std::erase_if(cases, [&](const CaseFiles& files) {
    return known.contains(fs::weakly_canonical(files.images[0]));
  });
  if (repeated > 0)
    note("pseudo-labels that are left out, since their scans have true labels: {}", repeated);
  return cases;
}

}  // namespace ingot::phtrans
