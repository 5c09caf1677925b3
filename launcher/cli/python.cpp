// The program's side of the Python package, which is its only caller. The package trains here, so
// that a failure cannot end the interpreter. It also reads files here, so that ITK never shares a
// process with the other copies in SimpleITK or 3D Slicer.
//
//   ingot --python train ARGUMENTS...
//   ingot --python scan|photographs READ_SETTINGS PATHS...
//   ingot --python camera CALIBRATION [GROUND]
//
// Each event is a line of JSON on standard output. If it has `bytes`, that many follow it.
#include <mutex>

#include "io/annotations/scenes/formats.h"
#include "io/console.h"
#include "io/image/photograph.h"
#include "io/text.h"
#include "launcher/cli/commands.h"
#include "models/segmentation/prediction_inputs.h"

namespace ingot {
namespace {

// Returns false if the interpreter has gone.
bool send_event(const char* kind, Json event, std::span<const std::byte> payload = {}) {
  event["event"] = kind;
  if (!payload.empty()) event["bytes"] = payload.size();
  const std::string line = to_json_text(event) + '\n';
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return std::fputs(line.c_str(), stdout) >= 0 &&
         std::fwrite(payload.data(), 1, payload.size(), stdout) == payload.size() &&
         std::fflush(stdout) == 0;
}

// After each record of metrics, the run waits for a byte on standard input, and goes on if that is
// 'y'. So a callback stops it at an exact step, and it saves and stops if the interpreter dies.
void train_for_python(const Command& command) {
  if (command.action != run_training)
    refuse("these arguments ask for evaluation, not for training");
  bool stop = false;
  const auto on_metrics = [&](int64_t step, const Json& metrics) {
    Json record{{"step", step}};
    record.update(metrics);
    stop = !send_event("metrics", {{"record", record}}) || std::getchar() != 'y';
  };
  const TrainResult result = train_until_signalled(
      command.arguments, {.on_metrics = on_metrics, .should_stop = [&] { return stop; }});
  if (!stop) require_finished(result);
  send_event("result", {{"finished", result.finished},
                        {"steps", result.steps},
                        {"model", (result.finished ? result.model : result.checkpoint).filename()},
                        {"metrics", result.metrics}});
}

void send_scan(const Json& settings, const std::vector<fs::path>& paths) {
  segmentation::ReadOptions options{.channels = settings.at("channels"),
                                    .ignore_header_mismatch = settings.at("ignore_header_mismatch"),
                                    .channel_name = settings.at("channel_name"),
                                    .needs_spacing = settings.at("needs_spacing")};
  if (const Json& lone = settings.at("lone_channel"); !lone.is_null())
    options.lone_channel = lone.get<int>();
  Volume scan = segmentation::read_one_scan(
      paths, settings.at("channel_names").get<std::vector<std::string>>(), options);
  auto [size, spacing, origin, axes] = scan.geometry();
  // A picture has no orientation, so the library must find it in the model's already.
  if (scan.header.is_picture) axes = Geometry().reoriented(settings.at("orientation")).axes;
  if (const auto repaired = scan.geometry().repaired(); repaired && scan.header.nifti.empty())
    scan.header.geometry = *repaired;
  Json direction = Json::array();
  for (int i = 0; i < 9; ++i) direction.push_back(axes[2 - i % 3][i / 3]);
  const std::string header = nifti_mask_header(scan.header);
  send_event("header", {}, std::as_bytes(std::span(header)));
  send_event("scan",
             {{"shape", {scan.channels, size[0], size[1], size[2]}},
              {"spacing", {spacing[2], spacing[1], spacing[0]}},
              {"origin", origin},
              {"direction", direction}},
             std::as_bytes(std::span(scan.voxels)));
}

Picture read_for_python(const Json& settings, const fs::path& path) {
  const std::string bytes = read_photograph_file(path);
  if (settings.value("over_white", false)) return decode_on_white(bytes, path);
  Photograph photo = decode_photograph(bytes, path, settings.value("as_stored", false));
  if (settings.value("refuses_turned", false) && photo.orientation != 1) {
    refuse(
        "{}: is turned by its EXIF tag, and data.frame is stored. In Python, boxes and points are "
        "always in the upright pixels, so load the model with data.frame set to upright",
        path.string());
  }
  // Only a model that takes cameras has this setting.
  if (settings.contains("as_stored") && photo.orientation != 1) warn_of_reoriented({path});
  return std::move(photo.picture);
}

void send_photographs(const Json& settings, const std::vector<fs::path>& paths) {
  for (const fs::path& path : paths) {
    const Picture picture = read_for_python(settings, path);
    send_event("photograph", {{"shape", {picture.height, picture.width, 3}}},
               std::as_bytes(std::span(picture.pixels)));
  }
}

void send_camera(const std::vector<fs::path>& paths) {
  const Camera c = read_calibration(paths.at(0)).camera;
  Json event{{"projection",
              {{c.fx, 0, c.cx, double{c.origin.x} * c.fx},
               {0, c.fy, c.cy, double{c.origin.y} * c.fy},
               {0, 0, 1, 0}}},
             {"ground", nullptr}};
  if (paths.size() > 1) {
    const auto [x, y, z] = read_ground(paths[1]);
    event["ground"] = {x, y, z};
  }
  send_event("camera", event);
}

bool is_out_of_memory(const std::exception_ptr& cause) try {
  std::rethrow_exception(cause);
} catch (const InputError& error) {
  return error.cause() == InputError::Cause::memory;
} catch (const std::exception& error) {
  return dynamic_cast<const OutOfMemory*>(&error) || dynamic_cast<const std::bad_alloc*>(&error);
}

}  // namespace

int serve_python(const std::vector<std::string>& words, const CommandParser& parse) {
  const ScopedLineFilter messages([](const std::string& line) {
    send_event("message", {{"text", line.substr(0, line.size() - 1)}});
    return false;
  });
  set_progress_handler([](const std::string& unit, int64_t done, int64_t total,
                          std::string_view detail) {
    send_event("progress", {{"unit", unit}, {"done", done}, {"total", total}, {"detail", detail}});
  });
  try {
    if (words.size() < 2) refuse("--python is only for Ingot's Python package");
    if (words[0] == "train") {
      train_for_python(parse(words).completed());
    } else if (words[0] == "camera") {
      send_camera({words.begin() + 1, words.end()});
    } else {
      const auto send = words[0] == "scan" ? send_scan : send_photographs;
      send(parse_json(words[1], "the read settings"), {words.begin() + 2, words.end()});
    }
    return 0;
  } catch (...) {
    if (is_out_of_memory(std::current_exception())) send_event("out_of_memory", {});
    return report_failure(std::current_exception());
  }
}

}  // namespace ingot
