#include "models/monouni/prediction.h"

#include "io/console.h"
#include "io/photograph.h"
#include "io/scenes/formats.h"
#include "io/text.h"
#include "models/monouni/frame_files.h"
#include "models/monouni/pictures.h"

namespace ingot::monouni {
namespace {

// One file for all frames, or the frame's own in a folder: the given one, or else the one of that
// name beside its own. Empty if there is no such folder.
fs::path camera_file(const fs::path& image, const fs::path& given, const char* usual_folder) {
  if (!given.empty() && !fs::is_directory(given)) return given;
  const fs::path folder =
      given.empty() ? find_child(image.parent_path().parent_path(), usual_folder) : given;
  return fs::is_directory(folder) ? find_child(folder, image.stem().string() + ".txt") : fs::path();
}

struct FrameJob {
  fs::path image, calibration, ground;
  fs::path labels, overlay;
  Picture picture = {};
  Camera camera = {};
  std::vector<RoadObject> found = {};

  FrameJob(fs::path source, const PredictionRequest& request)
      : image(std::move(source)),
        calibration(camera_file(image, request.cameras.calibration, "calib")),
        ground(camera_file(image, request.cameras.ground, "denorm")),
        labels(request.out / (image.stem().string() + ".txt")),
        overlay(request.out / image.stem().string().append(kOverlayEnding)) {
    if (calibration.empty()) calibration = mfast_label_of(image);
  }

  void read() {
    if (calibration.empty()) {
      refuse("{}: has no calibration. Give a file with its P2 after --calib, or put one in {}",
             image.string(),
             (image.parent_path().parent_path() / "calib" / labels.filename()).string());
    }
    for (const auto& [file, what] :
         {std::pair{calibration, "calibration"}, {ground, "ground plane"}}) {
      if (!file.empty() && !fs::exists(file))
        refuse("{}: is missing, so the frame has no {}. Add it", file.string(), what);
    }
    picture = read_photograph(image).picture;
    camera = lowercase(calibration.extension()) == ".json"
                 ? read_mfast_label(calibration, picture.width, picture.height).camera
                 : read_calibration(calibration).camera;
    if (!ground.empty()) camera.up = read_ground(ground);
    about(calibration, [&] { check_camera_fits(camera, picture.width, picture.height); });
    if (is_off_centre(camera, picture.width, picture.height)) {
      warn(
          fmt::format("{}: the principal point is far from its middle. If it was resized, scale "
                      "its calibration too",
                      image.string()));
    }
  }
  void write(const Classes& classes) {
    Picture drawn = std::move(picture);
    draw_boxes(drawn, camera, found);
    write_file(overlay, {to_png(drawn)});
    write_file(labels, {to_label_text(found, classes)});
  }
};

// A frame's calibration, ground plane and labels all have the name of its result.
bool is_among_inputs(const FrameJob& job) {
  const auto is_it = [&](const fs::path& other) {
    std::error_code missing;
    return fs::equivalent(job.labels, other, missing);
  };
  const fs::path base = job.image.parent_path().parent_path();
  const std::string folder = fs::canonical(job.labels).parent_path().filename();
  return is_it(job.calibration) || is_it(job.ground) ||
         (lowercase(folder).starts_with("label") && is_it(base / folder / job.labels.filename()));
}

void check_frame_outputs(std::span<const std::shared_ptr<FrameJob>> jobs,
                         const PredictionRequest& request) {
  std::map<fs::path, fs::path> source_of;
  std::vector<std::string> existing;
  for (const auto& job : jobs) {
    if (const auto [other, added] = source_of.emplace(job->labels, job->image); !added) {
      refuse("{} and {} would both be written to {}. Predict them into different folders",
             other->second.string(), job->image.string(), job->labels.string());
    }
    if (fs::exists(job->labels) && is_among_inputs(*job))
      refuse("{}: is part of the data, and the result would replace it. Choose another --out",
             job->labels.string());
    for (const fs::path& path : {job->labels, job->overlay}) {
      if (fs::exists(path)) existing.push_back(path.filename());
    }
  }
  if (!existing.empty() && !request.overwrite)
    refuse("{}: already holds {}. Choose another --out, or pass --overwrite", request.out.string(),
           short_list(existing));
}

}  // namespace

std::string to_label_text(std::span<const RoadObject> objects, const Classes& classes) {
  std::string text;
  for (const RoadObject& object : objects) text += to_kitti_line(classes.name(object.kind), object);
  return text;
}

std::vector<PredictionJob> detection_jobs(const Model& model, const Settings& settings,
                                          const PredictionRequest& request, Runtime& runtime) {
  request.clicks.refuse_any();
  request.faces.refuse_any();
  for (const fs::path& given : {request.cameras.calibration, request.cameras.ground}) {
    if (!given.empty() && !fs::exists(given))
      refuse("{}: does not exist. Check the path", given.string());
  }
  std::vector<fs::path> inputs = request.inputs;
  for (fs::path& input : inputs) {
    if (fs::is_directory(input) && !image_folder_in(input).empty()) input = image_folder_in(input);
  }
  std::vector<std::shared_ptr<FrameJob>> frames;
  const auto is_text = [](const fs::path& file) { return lowercase(file.extension()) == ".txt"; };
  for (const fs::path& image : photographs_among(inputs, is_text))
    frames.push_back(std::make_shared<FrameJob>(image, request));
  check_frame_outputs(frames, request);

  const auto detector = std::make_shared<Detector>(model, settings, runtime);
  std::vector<PredictionJob> jobs;
  jobs.reserve(frames.size());
  for (const auto& frame : frames) {
    jobs.push_back({frame->image.filename(),
                    [frame, detector] {
                      Picture picture = std::move(frame->picture);  // so that a failure frees it
                      frame->found = detector->detect(picture, frame->camera, {});
                      frame->picture = std::move(picture);
                      return frame->labels;
                    },
                    [frame] { frame->read(); },
                    [frame, detector] { frame->write(detector->description().classes); }});
  }
  return jobs;
}

}  // namespace ingot::monouni
