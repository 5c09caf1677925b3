#include "models/segmentation/mask_jobs.h"

#include <cmath>

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "io/volume/probabilities.h"
#include "models/segmentation/mask_folder.h"
#include "models/segmentation/prediction_inputs.h"
#include "models/segmentation/segment_names.h"

namespace ingot::segmentation {
namespace {

// Returns the ending that --format asks for, or else "".
std::string requested_ending(const PredictionRequest& request) {
  const std::vector<std::string> words = request.flags.list(format_flag().name);
  if (words.empty()) return {};
  const std::string ending = lowercase(words[0].starts_with('.') ? words[0] : '.' + words[0]);
  const auto name = split_volume_name("mask" + ending);
  if (words.size() > 1 || !name || name->ending != ending)
    refuse(
        "--format is {}. Give one of nii.gz, nii, seg.nrrd, nrrd, nhdr, mha, mhd, hdr, png or tif",
        fmt::join(words, " and "));
  if (names_one_volume(request.out) && lowercase(split_volume_name(request.out)->ending) != ending)
    refuse("{}: does not end in {}. Leave --format out", request.out.string(), ending);
  return ending;
}

std::vector<MaskDestination> destinations_of(const PredictionRequest& request, int channels) {
  const std::string requested = requested_ending(request);
  const std::vector<CaseFiles> cases = cases_among(request.inputs, channels);
  if (names_one_volume(request.out)) {
    if (cases.size() == 1) return {{cases[0], request.out}};
    refuse("{}: names one mask, and there are {} scans. Give --out a folder", request.out.string(),
           cases.size());
  }
  std::vector<MaskDestination> masks;
  for (const CaseFiles& files : cases) {
    const auto name = split_volume_name(files.images[0]);
    const std::string own = name && !fs::is_directory(files.images[0]) ? name->ending : ".nii.gz";
    masks.push_back({files, request.out / (files.name + (requested.empty() ? own : requested))});
  }
  return masks;
}

struct PlacedMask {
  VolumeHeader header;
  std::vector<uint16_t> values;
};

// A mask lies on its source's grid. But ITK opens no sheared NIfTI file, so where only the mask is
// NIfTI it gets perpendicular axes.
PlacedMask placed_for(const fs::path& path, std::vector<uint16_t> values, const Case& scan) {
  const bool straightens = is_nifti_name(path) && scan.source.nifti.empty();
  if (straightens && was_straightened(scan)) return {{scan.image.geometry()}, std::move(values)};
  PlacedMask mask{scan.source, on_source_grid(std::move(values), scan)};
  if (const auto repaired = scan.source.geometry.repaired(); repaired && straightens)
    mask.header.geometry = *repaired;
  return mask;
}

// Returns the volume of each class or region in millilitres, which a picture does not have.
Json class_volumes(const PlacedMask& mask, const LabelScheme& scheme) {
  if (mask.header.is_picture && (!mask.header.has_spacing || mask.header.rank == 2))
    return Json::object();
  std::vector<int64_t> counts(scheme.values.back() + 1);
  for (const uint16_t value : mask.values) ++counts.at(value);
  const auto& [size, spacing, origin, axes] = mask.header.geometry;
  const double voxel_mm3 =
      std::abs(dot(axes[0], cross(axes[1], axes[2]))) * spacing[0] * spacing[1] * spacing[2];
  Json volumes = Json::object();
  for (int output = scheme.targets.first_foreground_output(); output < scheme.targets.outputs();
       ++output) {
    int64_t voxels = 0;
    for (const int value : scheme.values_of_output(output)) voxels += counts[value];
    volumes[scheme.output_names[output]] = double(voxels) * voxel_mm3 / 1000;
  }
  return volumes;
}

// What the jobs of one call share.
struct MaskCall {
  ReadOptions reading;
  Segmenter segment;
  MaskOptions options;
  std::string model_digest;
  bool replace;
  MaskFolder folder;

  // Returns a digest of all that decides a case's mask.
  std::string origin_of(const CaseFiles& files) const {
    Digest digest = Digest().add(model_digest);
    for (const fs::path& image : files.images) digest.add(volume_digest(image));
    for (const fs::path& file :
         options.more_inputs ? options.more_inputs(files.name) : std::vector<fs::path>())
      digest.add(file.empty() ? "none" : content_digest(file));
    return digest.hex();
  }

  MaskDestination::State state_of(const MaskDestination& mask) const {
    using enum MaskDestination::State;
    const fs::path npz = probabilities_path(mask.path);
    if (replace && !folder.was_stopped()) return absent;
    const bool has_probabilities = fs::exists(npz) && are_own_probabilities(npz);
    Json notes = folder.notes_of(mask.path);
    if (notes.is_null() && !are_own_probabilities(npz)) return absent;
    std::string origin;
    std::vector<std::string> unreadable;  // so it is not the input of that mask
    collect_errors(unreadable, [&] { origin = origin_of(mask.files); });
    if (notes["origin"] == origin && (has_probabilities || !options.with_probabilities))
      return finished;
    return folder.was_begun(mask.path, origin) ? begun : absent;
  }
};

// Each stage moves its input out of the job, so a finished or failed job holds no volume.
struct MaskJob {
  std::shared_ptr<const MaskCall> call;
  MaskDestination to;
  // DICOM is decoded in a forked process. Forking during a prediction would make the system copy
  // every page that the prediction writes, so DICOM is read only when its job runs.
  bool reads_ahead = std::ranges::none_of(to.files.images, is_dicom);
  Case scan = {};
  std::string origin = {};
  PlacedMask mask = {};
  Json volumes = {};

  void read_ahead() {
    if (reads_ahead) read();
  }
  void read() {
    check_names(to.files, call->reading);
    Case own = read_case(to.files, call->reading, {});
    if (lowercase(to.path.extension()) == ".png" && own.source.geometry.size[0] > 1)
      refuse("{}: a PNG holds one slice, and the scan has {}. Choose another format",
             to.path.string(), own.source.geometry.size[0]);
    origin = call->origin_of(to.files);
    scan = std::move(own);
  }
  fs::path run() {
    if (!reads_ahead) read();
    Case own = std::exchange(scan, {});
    std::ranges::for_each(own.warnings, warn);
    // A kill may have left the .pkl without its .npz.
    if (to.state == MaskDestination::State::begun ||
        (call->replace && !fs::exists(probabilities_path(to.path))))
      discard_probabilities(to.path);
    if (call->options.with_probabilities) call->folder.begin(to.path, origin);
    mask = placed_for(to.path,
                      with_context(to.files.images[0],
                                   [&] { return call->segment(to.files.name, own, to.path); }),
                      own);
    return to.path;
  }
  void write() {
    PlacedMask own = std::exchange(mask, {});
    own.header.segments = segments_of(call->options.scheme);
    volumes = class_volumes(own, call->options.scheme);
    if (call->replace && !call->options.with_probabilities) discard_probabilities(to.path);
    write_mask(to.path, own.header, own.values, call->replace, [&](const fs::path& staged) {
      call->folder.add_mask(staged, to.files.name, origin, volumes);
    });
  }
};

PredictionJob job_for(const std::shared_ptr<const MaskCall>& call, const MaskDestination& mask) {
  if (mask.state == MaskDestination::State::finished) {
    return {.name = mask.files.name,
            .run = [path = mask.path] { return path; },
            .details =
                [call, path = mask.path] {
                  return Json{{"volumes_ml", call->folder.notes_of(path)["volumes_ml"]}};
                },
            .is_finished = true};
  }
  const auto job = std::make_shared<MaskJob>(MaskJob{call, mask});
  return {mask.files.name, [job] { return job->run(); }, [job] { job->read_ahead(); },
          [job] { job->write(); }, [job] { return Json{{"volumes_ml", job->volumes}}; }};
}

}  // namespace

FamilyFlag format_flag() {
  return {
      .name = "--format",
      .value_name = "ENDING",
      .help = "Of the masks, such as nii.gz, or seg.nrrd for 3D Slicer (default: each scan's own)",
      .is_path = false};
}

Prediction mask_jobs(const PredictionRequest& request, const ReadOptions& reading,
                     const Segmenter& segment, const MaskOptions& options) {
  std::vector<MaskDestination> masks = destinations_of(request, reading.channels);
  const bool is_one_file = names_one_volume(request.out);
  PredictionRequest in_folder = request;
  if (is_one_file) in_folder.out = request.out.has_parent_path() ? request.out.parent_path() : ".";
  const auto call = std::make_shared<MaskCall>(
      MaskCall{reading, segment, options, request.model_digest, request.overwrite,
               MaskFolder(in_folder.out, is_one_file ? volume_stem(request.out) + '_' : "",
                          segments_of(options.scheme))});
  for (MaskDestination& mask : masks) mask.state = call->state_of(mask);
  check_destinations(masks, in_folder, options);

  Prediction prediction{in_folder.out, {}, [call] { call->folder.write_tables(); }};
  for (const MaskDestination& mask : masks) prediction.jobs.push_back(job_for(call, mask));
  return prediction;
}

}  // namespace ingot::segmentation
