#include <set>

#include "io/annotations/scenes/formats.h"
#include "io/console.h"
#include "io/parallel.h"
#include "io/text.h"
#include "models/monouni/dataset.h"
#include "models/monouni/family.h"

namespace ingot::monouni {
namespace {

// Returns the folder that holds the image's image_2, and so also its calib and label_2.
fs::path base_of(const fs::path& image) { return image_folder_of(image).parent_path(); }

// Returns a frame's calibration or ground plane file. `given` may be one file for all frames or a
// folder, and defaults to `usual_folder` beside the images. The path is empty if there is no
// folder.
fs::path camera_file(const fs::path& image, const fs::path& given, const char* usual_folder) {
  if (!given.empty() && !fs::is_directory(given)) return given;
  const fs::path folder = given.empty() ? find_child(base_of(image), usual_folder) : given;
  if (!fs::is_directory(folder)) return {};
  const fs::path own =
      folder / image.lexically_relative(image_folder_of(image)).replace_extension(".txt");
  return fs::is_directory(own.parent_path()) ? find_child(own.parent_path(), own.filename()) : own;
}

// A data set's folder stands for every folder of its images.
std::vector<fs::path> frames_among(const std::vector<fs::path>& inputs) {
  std::vector<fs::path> places;
  for (const fs::path& input : inputs) {
    const fs::path images = fs::is_directory(input) ? image_folder_in(input) : fs::path();
    std::set<fs::path> folders;
    for (const fs::path& file : images.empty() ? std::vector<fs::path>() : files_under(images)) {
      if (is_photograph(file)) folders.insert(file.parent_path());
    }
    if (folders.empty()) folders.insert(input);
    places.insert(places.end(), folders.begin(), folders.end());
  }
  return photographs_among(
      places, [](const fs::path& file) { return lowercase(file.extension()) == ".txt"; });
}

struct FrameJob {
  fs::path image, calibration, ground;
  fs::path labels, overlay;
  Picture picture = {};
  Camera camera = {};
  std::vector<RoadObject> detections = {};

  FrameJob(fs::path source, const PredictionRequest& request)
      : image(std::move(source)),
        calibration(camera_file(image, request.flags.path("--calib"), "calib")),
        ground(camera_file(image, request.flags.path("--denorm"), "denorm")),
        labels(request.out / (image.stem().string() + ".txt")),
        overlay(request.out / image.stem().string().append(kOverlayEnding)) {
    if (calibration.empty()) calibration = mfast_label_of(image);
  }

  void read(bool as_stored, bool needs_ground) {
    if (calibration.empty()) {
      refuse("{}: has no calibration. Give a file with its P2 after --calib, or put one in {}",
             image.string(), (base_of(image) / "calib" / labels.filename()).string());
    }
    for (const auto& [file, what] :
         {std::pair{calibration, "calibration"}, {ground, "ground plane"}}) {
      if (!file.empty() && !fs::exists(file))
        refuse("{}: is missing, so the frame has no {}. Add it", file.string(), what);
    }
    Photograph photo = decode_photograph(read_photograph_file(image), image, as_stored);
    if (photo.orientation != 1) warn_of_reoriented({image});
    picture = std::move(photo.picture);
    camera = lowercase(calibration.extension()) == ".json"
                 ? read_mfast_label(calibration, picture.width, picture.height).camera
                 : read_calibration(calibration).camera;
    if (!ground.empty()) camera.up = read_ground(ground);
    if (needs_ground && ground.empty() && camera.up.y == -1) {
      refuse(
          "{}: has no ground plane, and the model was trained with tilted cameras. Give one with "
          "--denorm. {}",
          image.string(), kGroundCure);
    }
    with_context(calibration, [&] { check_camera_fits(camera, picture.width, picture.height); });
    warn_if_off_centre(image, camera, picture.width, picture.height);
  }
  void write(const Classes& classes) {
    Picture drawn = std::move(picture);
    draw_boxes(drawn, camera, detections);
    write_file(overlay, {to_png(drawn)});
    write_file(labels, {to_label_text(detections, classes)});
  }
};

std::vector<std::shared_ptr<FrameJob>> frame_jobs(const PredictionRequest& request) {
  for (const fs::path& given : {request.flags.path("--calib"), request.flags.path("--denorm")}) {
    if (!given.empty() && !fs::exists(given))
      refuse("{}: does not exist. Check the path", given.string());
  }
  std::vector<std::shared_ptr<FrameJob>> frames;
  for (const fs::path& image : frames_among(request.inputs))
    frames.push_back(std::make_shared<FrameJob>(image, request));
  return frames;
}

// Whether the result would replace the frame's calibration, ground plane or labels, which all have
// the same file name as it does.
bool is_among_inputs(const FrameJob& job) {
  const fs::path result = fs::canonical(job.labels);
  std::error_code missing;
  const std::string within = result.lexically_relative(fs::canonical(base_of(job.image)));
  return fs::equivalent(result, job.calibration, missing) ||
         fs::equivalent(result, job.ground, missing) ||
         fs::equivalent(result, camera_file(job.image, {}, "label_2"), missing) ||
         (lowercase(within).starts_with("label_2") && within.find('/') != std::string::npos);
}

void check_frame_outputs(std::span<const std::shared_ptr<FrameJob>> jobs,
                         const PredictionRequest& request) {
  OutputPaths outputs;
  for (const auto& job : jobs) {
    if (outputs.claim(job->labels, job->image) && is_among_inputs(*job))
      refuse_replacing_data(job->labels);
    outputs.claim(job->overlay, job->image);
  }
  // KITTI's training and testing frames have the same names.
  outputs.check(request, [](const std::string& own, const std::string& neighbour) {
    return (own.starts_with("label_2") || own == "calib" || own == "denorm") &&
           neighbour == "image_2";
  });
}

}  // namespace

std::vector<fs::path> camera_folders(const fs::path& input) {
  if (!fs::exists(input)) return {};
  const fs::path base =
      base_of(fs::absolute(fs::is_directory(input) ? input / "frame" : input).lexically_normal());
  return {find_child(base, "calib"), find_child(base, "denorm")};
}

std::string to_label_text(std::span<const RoadObject> objects, const Classes& classes) {
  std::string text;
  for (const RoadObject& object : objects)
    text += to_kitti_line(classes.name(object.class_id), object);
  return text;
}

std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request) {
  const std::vector<std::shared_ptr<FrameJob>> frames = frame_jobs(request);
  const bool tilted = model && read_description<Description>(*model).tilted;
  // Read into a copy of each job, so that its pixels are freed at once.
  return parallel_check(std::ssize(frames),
                        [&](int64_t i) { FrameJob(*frames[i]).read(config.as_stored, tilted); });
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const bool as_stored = config.as_stored;
  const std::vector<std::shared_ptr<FrameJob>> frames = frame_jobs(request);
  check_frame_outputs(frames, request);

  const auto detector = std::make_shared<Detector>(model, config, runtime);
  std::vector<PredictionJob> jobs;
  jobs.reserve(frames.size());
  for (const auto& frame : frames) {
    jobs.push_back(
        {frame->image.filename(),
         [frame, detector] {
           Picture picture = std::move(frame->picture);  // so that a failure frees it
           frame->detections = detector->detect_one({picture, frame->camera, frame->image});
           frame->picture = std::move(picture);
           return frame->labels;
         },
         [frame, as_stored, detector] { frame->read(as_stored, detector->needs_ground()); },
         [frame, detector] { frame->write(detector->description().classes); }});
  }
  return {request.out, std::move(jobs)};
}

}  // namespace ingot::monouni
