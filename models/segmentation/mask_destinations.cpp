// Keeps masks from replacing what they must not. See mask_jobs.h.
#include <set>

#include "io/volume/probabilities.h"
#include "models/segmentation/mask_jobs.h"

namespace ingot::segmentation {
namespace {

// Whether two sibling folders are named like a data set's, as imagesTr and labelsTr are.
bool are_images_and_labels(const std::string& own, const std::string& neighbour) {
  for (const auto& [kind, other] : {std::pair{"labels", "images"}, {"images", "labels"}}) {
    if (own.starts_with(kind) && neighbour == other + own.substr(std::strlen(kind))) return true;
  }
  return own == "gt_segmentations";  // nnU-Net's copy of the labels
}

// Returns every volume that a dataset.json lists, in these folders or up to three levels above.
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
                    const fs::path& training_labels) {
  if (replaced.empty()) return;
  std::vector<fs::path> places = request.inputs;
  places.push_back(request.out);
  const std::set<fs::path> listed = listed_files(places);
  std::error_code absent;
  const bool all = fs::equivalent(request.out, training_labels, absent);
  for (const fs::path& mask : replaced) {
    if (all || listed.contains(fs::canonical(mask))) refuse_replacing_data(mask);
  }
}

// Returns the volumes that the folder already holds, by stem. Pictures beside other masks are
// previews.
std::multimap<std::string, fs::path> masks_in(const fs::path& folder, bool with_pictures) {
  std::multimap<std::string, fs::path> masks;
  for (const fs::path& file :
       fs::is_directory(folder) ? visible_entries(folder) : std::vector<fs::path>()) {
    if (const auto name = split_volume_name(file);
        name && (with_pictures || !is_picture_name(file)))
      masks.emplace(name->stem, file);
  }
  return masks;
}

}  // namespace

fs::path probabilities_path(const fs::path& mask) {
  return mask.parent_path() / (volume_stem(mask) + ".npz");
}

void discard_probabilities(const fs::path& mask) {
  const fs::path npz = probabilities_path(mask);
  if (!are_own_probabilities(npz)) return;
  discard(npz);
  discard(fs::path(npz).replace_extension(".pkl"));
}

void check_destinations(std::span<const MaskDestination> masks, const PredictionRequest& request,
                        const MaskOptions& options) {
  std::set<fs::path> sources;
  for (const MaskDestination& one : masks) {
    for (const fs::path& image : one.files.images) sources.insert(fs::weakly_canonical(image));
  }
  const auto earlier_masks =
      masks_in(request.out, std::ranges::any_of(masks, is_picture_name, &MaskDestination::path));
  OutputPaths destinations;
  std::vector<fs::path> replaced;
  for (const auto& [files, mask, state] : masks) {
    if (sources.contains(fs::weakly_canonical(mask)))
      refuse("{}: is an input, and its mask would replace it. Choose another --out", mask.string());
    destinations.reserve(mask, files.images[0]);
    if (state == MaskDestination::State::finished) continue;
    if (destinations.claim(mask, files.images[0])) replaced.push_back(mask);

    const fs::path npz = probabilities_path(mask);
    const fs::path pkl = fs::path(npz).replace_extension(".pkl");
    const bool has_probabilities = fs::exists(npz) && (fs::exists(pkl) || fs::exists(mask));
    if (!options.with_probabilities && !has_probabilities) continue;
    if ((fs::exists(npz) || fs::exists(pkl)) && !are_own_probabilities(npz)) {
      refuse("{}: may be another program's, and would not match the new mask. Move it away",
             (fs::exists(npz) ? npz : pkl).string());
    }
    for (auto [other, end] = earlier_masks.equal_range(volume_stem(mask)); other != end; ++other) {
      if (other->second.filename() != mask.filename())
        refuse("{} and {} would share {}. Choose another --out", other->second.string(),
               mask.filename().string(), npz.filename().string());
    }
    if (state != MaskDestination::State::begun) destinations.claim(npz, files.images[0]);
  }
  check_not_data(replaced, request, options.training_labels);
  destinations.check(request, are_images_and_labels);
}

}  // namespace ingot::segmentation
