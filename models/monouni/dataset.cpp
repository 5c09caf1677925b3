#include "models/monouni/dataset.h"

#include "engine/error.h"
#include "engine/prefetcher.h"
#include "io/annotations/scenes/formats.h"
#include "io/console.h"
#include "io/digest.h"
#include "io/parallel.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::monouni {
namespace {

constexpr int kMaxPicturesAhead = 16;

// The undecoded bytes of a frame's image and depth map.
struct PixelFiles {
  std::string image, depths;

  explicit PixelFiles(const FrameFiles& files)
      : image(read_photograph_file(files.image)),
        depths(files.depths.empty() ? "" : read_photograph_file(files.depths)) {}
  uint64_t digest() const { return Digest().add(image).add(depths).value(); }
};

PixelFiles unchanged_pixels(const Frame& frame) {
  PixelFiles files(frame.files);
  if (files.digest() != frame.pixels_digest)
    refuse("{}: has changed since it was checked. Start again", frame.files.image.string());
  return files;
}

void check_pixels(Frame& frame) {
  const PixelFiles files(frame.files);
  const Photograph photo = decode_photograph(files.image, frame.files.image, frame.as_stored);
  frame.width = photo.picture.width;
  frame.height = photo.picture.height;
  frame.reoriented = photo.orientation != 1;
  frame.pixels_digest = files.digest();
  frame.image_digest = image_digest(photo.picture);
  if (frame.files.depths.empty()) return;
  const DepthMap map = decode_depth_map(files.depths, frame.files.depths);
  if (map.width != frame.width || map.height != frame.height) {
    refuse("{}: is {}x{}, and its image {}x{}. Make them equal, or remove it",
           frame.files.depths.string(), map.width, map.height, frame.width, frame.height);
  }
}

bool is_in_sight(const Frame& frame, const RoadObject& object) {
  const Position centre = frame.camera.centre_of(object);
  const auto [x, y] = frame.camera.project(centre);
  return centre.z > 0 && x >= 0 && y >= 0 && x < float(frame.width) && y < float(frame.height);
}

struct FrameReader {
  FolderLayout layout;
  const Classes& classes;

  // Fills in the frame, and returns the reason for each object that it leaves out. A refusal lists
  // every problem in the frame's files.
  std::vector<std::string> read(Frame& frame, const fs::path& labels) const {
    const FrameFiles& files = frame.files;
    std::vector<std::string> problems;
    std::vector<NamedObject> named;
    collect_errors(problems, [&] { check_pixels(frame); });
    if (layout == FolderLayout::mfast) {
      collect_errors(problems, [&] {
        MfastLabel label = read_mfast_label(labels, frame.width, frame.height);
        frame.camera = label.camera;
        frame.has_ground = true;
        named = std::move(label.objects);
      });
    } else {
      collect_errors(problems, [&] {
        const Calibration calibration = read_calibration(files.calibration);
        frame.camera = calibration.camera;
        frame.focal_as_written = calibration.focal_as_written;
      });
      frame.has_ground = !files.ground.empty();
      if (frame.has_ground)
        collect_errors(problems, [&] { frame.camera.up = read_ground(files.ground); });
      collect_errors(problems, [&] { named = read_kitti_labels(labels); });
    }
    if (!problems.empty()) refuse("{}", fmt::join(problems, "\n"));
    with_context(files.calibration.empty() ? labels : files.calibration,
                 [&] { check_camera_fits(frame.camera, frame.width, frame.height); });
    return sort_out(frame, named);
  }

  std::vector<std::string> sort_out(Frame& frame, const std::vector<NamedObject>& labels) const {
    std::vector<std::string> left_out;
    for (const NamedObject& label : labels) {
      const std::optional<int> class_id = classes.id_of(label.name);
      if (same_name(label.name, "DontCare")) {
        frame.unlabelled.push_back(label.object.box);
      } else if (!class_id) {
        left_out.push_back(fmt::format("of the class {:.40}", lowercase(label.name)));
      } else if (!label.has_3d_box()) {
        left_out.emplace_back("with no 3D box");
      } else if (layout == FolderLayout::mfast && !is_in_sight(frame, label.object)) {
        left_out.emplace_back("with the centre out of sight");
      } else {
        frame.objects.emplace_back(label.object).class_id = *class_id;
      }
    }
    return left_out;
  }
};

void warn_of_left_out(const std::vector<std::vector<std::string>>& reasons, size_t empty_frames) {
  std::map<std::string, int> counts;
  for (const std::vector<std::string>& own : reasons) {
    for (const std::string& reason : own) ++counts[reason];
  }
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater<>(), &std::pair<std::string, int>::second);
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [reason, count] : sorted) parts.push_back(fmt::format("{} {}", count, reason));
  if (!parts.empty()) warn(fmt::format("objects are left out: {}", short_list(parts)));
  if (empty_frames > 0) warn(fmt::format("frames with no objects are left out: {}", empty_frames));
}

void warn_of_doubtful_cameras(const std::vector<Frame>& frames) {
  std::vector<std::string> names, reoriented;
  for (const Frame& frame : frames) {
    if (frame.reoriented) reoriented.push_back(frame.files.name);
    if (is_off_centre(frame.camera, frame.width, frame.height)) names.push_back(frame.files.name);
  }
  warn_of_reoriented(reoriented);
  if (names.empty()) return;
  warn(fmt::format(
      "the principal point is far from the middle of {}. If they were resized, scale their "
      "calibrations and 2D boxes too",
      short_list(names)));
}

}  // namespace

void Frame::read_into(std::span<std::byte> to) const {
  const PixelFiles own = unchanged_pixels(*this);
  const Picture decoded = decode_photograph(own.image, files.image, as_stored).picture;
  std::ranges::copy(std::as_bytes(std::span(decoded.pixels)), to.begin());
  if (files.depths.empty()) return;
  const DepthMap map = decode_depth_map(own.depths, files.depths);
  std::ranges::copy(std::as_bytes(std::span(map.values)), to.begin() + depths_offset());
}

Picture Frame::picture() const {
  return decode_photograph(unchanged_pixels(*this).image, files.image, as_stored).picture;
}

std::vector<CaseId> ids_of(std::span<const Frame> frames) {
  std::vector<CaseId> ids;
  for (const Frame& frame : frames) ids.push_back({frame.files.name, frame.image_digest});
  return ids;
}

void for_each_picture(std::span<const Frame> frames, const char* activity,
                      const std::function<void(size_t index, const Picture&)>& use) {
  Prefetcher<Picture> ahead(std::min(cpu::usable_cores(), kMaxPicturesAhead), [&](int64_t index) {
    return [frames, index] {
      return index < std::ssize(frames) ? frames[index].picture() : Picture();
    };
  });
  Progress progress(activity, std::ssize(frames));
  for (size_t index = 0; index < frames.size(); ++index) {
    use(index, ahead.take(int64_t(index)));
    progress.advance();
  }
}

Dataset::Dataset(const fs::path& data, const Config& config, const Classes& classes,
                 Purpose purpose) {
  FrameListing listing = list_frames(data, config.data_name, purpose == Purpose::scoring_all);
  root = listing.root;
  layout = listing.layout;
  problems = std::move(listing.problems);

  std::set<fs::path> images;
  std::vector<Frame> frames;
  for (FrameFiles& files : listing.frames) {
    if (files.validation) validation_names.insert(lowercase(files.name));
    if (purpose == Purpose::scoring_validation && !files.validation) continue;
    if (purpose == Purpose::scoring_all && !images.insert(files.image).second) continue;
    if (purpose != Purpose::training) files.validation = true;
    if (files.validation) files.depths.clear();
    frames.push_back({std::move(files), config.as_stored});
  }

  std::vector<std::vector<std::string>> left_out(frames.size());
  Progress progress("reading frame", std::ssize(frames));
  const auto read = [&](int64_t i) {
    const FrameFiles& files = frames[i].files;
    progress.advance();
    left_out[i] = FrameReader{layout, classes}.read(
        frames[i], files.validation ? files.scored_labels : files.training_labels);
  };
  std::ranges::move(parallel_check(std::ssize(frames), read), std::back_inserter(problems));
  if (!problems.empty()) return;

  const size_t empty_frames = std::erase_if(frames, [&](const Frame& frame) {
    return layout == FolderLayout::mfast && frame.objects.empty();
  });
  warn_of_left_out(left_out, empty_frames);
  warn_of_doubtful_cameras(frames);
  Digest all;
  for (Frame& frame : frames) {
    all.add(fmt::format("{} {}", frame.pixels_digest, frame.files.validation));
    all.add(std::as_bytes(std::span(&frame.camera, 1)))
        .add(std::as_bytes(std::span(frame.objects)));
    (frame.files.validation ? scored : trained).push_back(std::move(frame));
  }
  digest = all.hex();
  if ((purpose == Purpose::training ? trained : scored).empty()) {
    problems.push_back(fmt::format("{}: has no frames {}. Add some", root.string(),
                                   purpose == Purpose::training ? "to train on"
                                   : purpose == Purpose::scoring_all
                                       ? "to score"
                                       : "in ImageSets/val.txt or Valid"));
  }
}

}  // namespace ingot::monouni
