#include "models/segmentation/mask_files.h"

#include <set>

#include "io/text.h"
#include "io/volume/probabilities.h"
#include "io/volume/volume.h"
#include "models/destinations.h"

namespace ingot::segmentation {
namespace {

// As imagesTr and labelsTr, or images and labels, lie side by side.
bool are_images_and_labels(const std::string& own, const std::string& neighbour) {
  for (const auto& [kind, other] : {std::pair{"labels", "images"}, {"images", "labels"}}) {
    if (own.starts_with(kind) && neighbour == other + own.substr(std::strlen(kind))) return true;
  }
  return own == "gt_segmentations";  // nnU-Net's copy of the labels
}

// Every file that is named by a dataset.json in or a little above one of these places.
std::set<fs::path> listed_files(const std::vector<fs::path>& places) {
  constexpr int kLevels = 4;
  std::set<fs::path> folders;
  for (const fs::path& place : places) {
    fs::path folder = fs::weakly_canonical(fs::absolute(place));
    for (int level = 0; level < kLevels; ++level, folder = folder.parent_path())
      folders.insert(folder);
  }
  std::set<fs::path> files;
  for (const fs::path& folder : folders) {
    std::vector<std::string> not_a_data_set;
    collect_errors(not_a_data_set, [&] {
      for (const Json& value : read_document(folder / "dataset.json").flatten()) {
        std::string path = value.is_string() ? value.get<std::string>() : "";
        std::ranges::replace(path, '\\', '/');
        std::error_code absent;
        if (split_volume_name(path)) files.insert(fs::canonical(folder / path, absent));
      }
    });
  }
  return files;
}

void check_not_data(const std::vector<fs::path>& replaced, const PredictionRequest& request,
                    const MaskFiles& options) {
  if (replaced.empty()) return;
  std::vector<fs::path> places = request.inputs;
  places.push_back(request.out);
  const std::set<fs::path> listed = listed_files(places);
  std::error_code absent;
  const bool all = fs::equivalent(request.out, options.training_labels, absent);
  for (const fs::path& mask : replaced) {
    if (all || listed.contains(fs::canonical(mask))) refuse_replacing_data(mask);
  }
}

// NAME.npz for NAME.nii.gz.
fs::path probabilities_path(const fs::path& mask) {
  return mask.parent_path() / (volume_stem(mask) + ".npz");
}

// The masks that are in the folder already, by their names without the ending.
std::multimap<std::string, fs::path> masks_in(const fs::path& folder) {
  std::multimap<std::string, fs::path> masks;
  for (const fs::path& file :
       fs::is_directory(folder) ? visible_entries(folder) : std::vector<fs::path>()) {
    if (const auto name = split_volume_name(file)) masks.emplace(name->stem, file);
  }
  return masks;
}

}  // namespace

fs::path mask_path(const CaseFiles& files, const fs::path& out) {
  const auto name = split_volume_name(files.images[0]);
  return out /
         (files.name + (name && !fs::is_directory(files.images[0]) ? name->ending : ".nii.gz"));
}

void check_destinations(const std::vector<CaseFiles>& cases, const PredictionRequest& request,
                        const MaskFiles& options) {
  std::set<fs::path> sources;
  for (const CaseFiles& files : cases) {
    for (const fs::path& image : files.images) sources.insert(fs::weakly_canonical(image));
  }
  const auto earlier_masks = masks_in(request.out);
  OutputPaths destinations;
  std::vector<fs::path> replaced;
  for (const CaseFiles& files : cases) {
    const fs::path mask = mask_path(files, request.out);
    if (sources.contains(fs::weakly_canonical(mask)))
      refuse("{}: is an input, and its mask would replace it. Choose another --out", mask.string());
    if (destinations.claim(mask, files.images[0])) replaced.push_back(mask);

    const fs::path npz = probabilities_path(mask);
    const fs::path pkl = fs::path(npz).replace_extension(".pkl");
    const bool has_probabilities = fs::exists(npz) && (fs::exists(pkl) || fs::exists(mask));
    if (!options.with_probabilities && !has_probabilities) continue;
    if ((fs::exists(npz) || fs::exists(pkl)) && !are_own_probabilities(npz)) {
      refuse("{}: may be another program's, and would not match the new mask. Move it away",
             (fs::exists(npz) ? npz : pkl).string());
    }
    for (auto [other, end] = earlier_masks.equal_range(files.name); other != end; ++other) {
      if (other->second.filename() != mask.filename())
        refuse("{} and {} would share {}. Choose another --out", other->second.string(),
               mask.filename().string(), npz.filename().string());
    }
    destinations.claim(npz, files.images[0]);
  }
  check_not_data(replaced, request, options);
  destinations.check(request, are_images_and_labels);
}

void discard_probabilities(const fs::path& mask) {
  const fs::path npz = probabilities_path(mask);
  if (!are_own_probabilities(npz)) return;
  discard(npz);
  discard(fs::path(npz).replace_extension(".pkl"));
}

}  // namespace ingot::segmentation
