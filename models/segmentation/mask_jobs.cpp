#include "models/segmentation/mask_jobs.h"

#include <set>

#include "io/console.h"
#include "io/output_paths.h"
#include "io/volume/probabilities.h"
#include "io/volume/volume.h"
#include "models/segmentation/names.h"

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
                    const MaskFiles& outputs) {
  if (replaced.empty()) return;
  std::vector<fs::path> places = request.inputs;
  places.push_back(request.out);
  const std::set<fs::path> listed = listed_files(places);
  std::error_code absent;
  const bool all = fs::equivalent(request.out, outputs.training_labels, absent);
  for (const fs::path& mask : replaced) {
    if (all || listed.contains(fs::canonical(mask))) refuse_replacing_data(mask);
  }
}

// NAME.npz for NAME.nii.gz.
fs::path probabilities_path(const fs::path& mask) {
  return mask.parent_path() / (volume_stem(mask) + ".npz");
}

// Returns the volumes that the folder already holds, by stem.
std::multimap<std::string, fs::path> masks_in(const fs::path& folder) {
  std::multimap<std::string, fs::path> masks;
  for (const fs::path& file :
       fs::is_directory(folder) ? visible_entries(folder) : std::vector<fs::path>()) {
    if (const auto name = split_volume_name(file)) masks.emplace(name->stem, file);
  }
  return masks;
}

fs::path mask_path(const CaseFiles& files, const fs::path& out) {
  const auto name = split_volume_name(files.images[0]);
  return out /
         (files.name + (name && !fs::is_directory(files.images[0]) ? name->ending : ".nii.gz"));
}

// Refuses masks that would replace each other, an input or a data set's file, and, without
// --overwrite, any existing file.
void check_destinations(const std::vector<CaseFiles>& cases, const PredictionRequest& request,
                        const MaskFiles& outputs) {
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
    if (!outputs.with_probabilities && !has_probabilities) continue;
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
  check_not_data(replaced, request, outputs);
  destinations.check(request, are_images_and_labels);
}

std::vector<fs::path> volumes_among(const std::vector<fs::path>& inputs) {
  std::set<fs::path> files;
  for (const fs::path& input : inputs) {
    if (!fs::exists(input)) refuse("{}: does not exist. Check the path", input.string());
    const bool is_folder = fs::is_directory(input);
    std::vector<fs::path> entries{input};
    if (is_dicom_series(input) && std::ranges::none_of(visible_entries(input), is_volume)) {
      entries = {
          fs::absolute(input / "").lexically_normal().parent_path()};  // so that "." has a name
    } else if (is_folder) {
      entries = volumes_in(input);
    }
    if (entries.empty() || (!is_folder && !split_volume_name(input))) {
      refuse(
          "{}: is not a volume, nor a folder with any. Names end in .nii.gz, .nii, .nrrd, .nhdr, "
          ".mha, .mhd or .hdr. For DICOM, give the folder of a series, or a folder of those",
          input.string());
    }
    for (const fs::path& entry : entries) files.insert(entry.lexically_normal());
  }
  return {files.begin(), files.end()};
}

// Whether files such as `scan_0007` are whole scans with a number, and not the channels of `scan`.
bool are_numbered_scans(const CaseFiles& group, int channels) {
  const bool from_zero = volume_stem(group.images[0]) == group.name + "_0000";
  if (volume_stem(group.images[0]) == group.name && group.images.size() == 1) return false;
  if (from_zero && (group.images.size() == 1 || std::ssize(group.images) == channels)) return false;
  try {
    if (channels > 1 && read_volume_header(group.images[0]).channels != channels) return false;
  } catch (const InputError&) {
    return false;  // its job reports why
  }
  if (from_zero) {
    warn(fmt::format(
        "{}_0000 and the rest are taken as {} scans, since each has all of the model's channels",
        group.name, group.images.size()));
  }
  return true;
}

std::vector<CaseFiles> cases_among(const std::vector<fs::path>& files, int channels) {
  std::vector<CaseFiles> cases;
  for (const CaseFiles& group : group_channels(files)) {
    if (!are_numbered_scans(group, channels)) {
      cases.push_back(group);
      continue;
    }
    for (const fs::path& image : group.images) cases.push_back({volume_stem(image), {image}});
  }
  return cases;
}

// Refuses file names that show a missing channel or the wrong modality.
void check_names(const CaseFiles& files, const ReadOptions& options) {
  if (!may_be_lone_channel(files, options)) check_channel_numbers(files);
  if (files.images.size() == 1)
    check_same_modality(files.images[0], files.name, options.channel_name);
}

// Each stage moves its input out of the job, so a finished or failed job holds no volume.
struct MaskJob {
  CaseFiles files;
  ReadOptions options;
  Segmenter segment;
  fs::path path;
  bool replace, with_probabilities;
  // DICOM is decoded in a forked process. Forking during a prediction would make the system copy
  // every page that the prediction writes, so a DICOM series is read only when its job runs.
  bool reads_ahead = std::ranges::none_of(files.images, is_dicom_series);
  Case scan = {};
  std::vector<uint16_t> mask = {};

  void read_ahead() {
    if (reads_ahead) read();
  }
  void read() {
    check_names(files, options);
    scan = read_case(files, options, {});
  }
  fs::path run() {
    if (!reads_ahead) read();
    Case own = std::exchange(scan, {});
    std::ranges::for_each(own.warnings, warn);
    mask = on_source_grid(with_context(files.images[0], [&] { return segment(files.name, own); }),
                          own);
    scan.source = own.source;
    return path;
  }
  void write() {
    if (replace && !with_probabilities) discard_probabilities(path);
    write_mask(path, scan.source, std::exchange(mask, {}), replace);
  }
};

}  // namespace

void discard_probabilities(const fs::path& mask) {
  const fs::path npz = probabilities_path(mask);
  if (!are_own_probabilities(npz)) return;
  discard(npz);
  discard(fs::path(npz).replace_extension(".pkl"));
}

std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& options) {
  std::vector<std::string> problems;
  for (const CaseFiles& files : cases_among(volumes_among(inputs), options.channels)) {
    collect_errors(problems, [&] {
      check_names(files, options);
      int channels = 0;
      for (const fs::path& image : files.images) channels += read_volume_header(image).channels;
      check_channel_count(files, channels, options);
    });
  }
  return problems;
}

std::vector<PredictionJob> mask_jobs(const PredictionRequest& request, const ReadOptions& options,
                                     const Segmenter& segment, const MaskFiles& outputs) {
  const std::vector<CaseFiles> cases = cases_among(volumes_among(request.inputs), options.channels);
  check_destinations(cases, request, outputs);
  std::vector<PredictionJob> jobs;
  for (const CaseFiles& files : cases) {
    const auto job =
        std::make_shared<MaskJob>(MaskJob{files, options, segment, mask_path(files, request.out),
                                          request.overwrite, outputs.with_probabilities});
    jobs.push_back({files.name, [job] { return job->run(); }, [job] { job->read_ahead(); },
                    [job] { job->write(); }});
  }
  return jobs;
}

}  // namespace ingot::segmentation
