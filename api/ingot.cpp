// The functions of ingot.h.
#include "api/images.h"
#include "api/open_model.h"

using namespace ingot;
using namespace ingot::api;

// NOLINTBEGIN(readability-identifier-naming): the C header names these.
struct ingot_model {
  std::shared_ptr<OpenModel> open;
};

struct ingot_session {
  std::shared_ptr<OpenModel> open;
  std::unique_ptr<Interaction> interaction;
  int64_t voxels;
};
// NOLINTEND(readability-identifier-naming)

const char* ingot_version() { return INGOT_VERSION; }

const char* ingot_last_error() { return last_error(); }

ingot_status ingot_model_open(const char* path, const ingot_options* options,
                              const ingot_call* call, ingot_model** model) {
  if (model) *model = nullptr;
  return guarded(call, INGOT_INVALID_ARGUMENT, [&](const Caller& /*caller*/) {
    ingot_model*& result = non_null(model, "model");
    result = new ingot_model{
        std::make_shared<OpenModel>(&non_null(path, "path"), options ? *options : ingot_options{})};
  });
}

void ingot_model_close(ingot_model* model) { delete model; }

ingot_status ingot_model_describe(const ingot_model* model, ingot_model_info* info) {
  return guarded(nullptr, INGOT_FAILURE, [&](const Caller& /*caller*/) {
    non_null(info, "info") = non_null(model, "model").open->info();
  });
}

ingot_status ingot_segment(ingot_model* model, const ingot_volume* volume,
                           const ingot_labels* labels, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& segmenter = lock.as<SegmentationSession>("segment volumes");
    const VolumeArgument in(non_null(volume, "volume"), segmenter, lock.context());
    const LabelsArgument out(non_null(labels, "labels"), in.voxels(), segmenter, lock.context());
    out.write(segmenter.segment(in.read(caller), caller.on_progress()), caller);
  });
}

ingot_status ingot_session_open(ingot_model* model, const ingot_volume* volume,
                                const ingot_call* call, ingot_session** session) {
  if (session) *session = nullptr;
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    ingot_session*& result = non_null(session, "session");
    const std::shared_ptr<OpenModel> open = non_null(model, "model").open;
    const OpenModel::CallLock lock(open, caller);
    auto& refiner = lock.as<ClickSession>("take clicks");
    const VolumeArgument in(non_null(volume, "volume"), refiner, lock.context());
    result = new ingot_session{open, refiner.interact(in.read(caller)), in.voxels()};
  });
}

ingot_status ingot_session_refine(ingot_session* session, const ingot_click* clicks, size_t count,
                                  const ingot_labels* labels, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(session, "session").open, caller);
    const LabelsArgument out(non_null(labels, "labels"), session->voxels,
                             lock.as<ClickSession>("take clicks"), lock.context());
    out.write(session->interaction->refine(clicks_of(clicks, count)), caller);
  });
}

void ingot_session_close(ingot_session* session) {
  if (session) session->open->release([session] { session->interaction.reset(); });
  delete session;
}

ingot_status ingot_find_landmarks(ingot_model* model, const ingot_photograph* photograph,
                                  const ingot_box* box, ingot_landmark* landmarks, size_t capacity,
                                  const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& finder = lock.as<LandmarkSession>("find landmarks");
    const std::span out(&non_null(landmarks, "landmarks"), finder.landmark_count());
    if (capacity < out.size())
      fail(INGOT_BUFFER_TOO_SMALL, "capacity is {}, and a face has {} landmarks", capacity,
           out.size());
    copy_landmarks(
        finder.find(picture_of(non_null(photograph, "photograph"), lock.context(), caller),
                    square_of(box), caller.on_progress()),
        out.data());
  });
}

ingot_status ingot_find_faces(ingot_model* model, const ingot_photograph* photograph,
                              const ingot_box* box, ingot_face* faces, ingot_landmark* landmarks,
                              size_t capacity, size_t* count, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& finder = lock.as<LandmarkSession>("find faces");
    ingot_face* face_out = &non_null(faces, "faces");
    ingot_landmark* points_out = &non_null(landmarks, "landmarks");
    size_t& needed = non_null(count, "count");
    const std::vector<FoundFace> found =
        finder.find_faces(picture_of(non_null(photograph, "photograph"), lock.context(), caller),
                          square_of(box), caller.on_progress());
    needed = found.size();
    if (capacity < needed)
      fail(INGOT_BUFFER_TOO_SMALL, "capacity is {}, and there are {} faces", capacity, needed);
    for (const FoundFace& face : found) {
      *face_out++ = face_of(face);
      points_out = copy_landmarks(face.landmarks, points_out);
    }
  });
}

ingot_status ingot_detect_objects(ingot_model* model, const ingot_photograph* frame,
                                  const ingot_camera* camera, ingot_object* objects,
                                  size_t capacity, size_t* count, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& detector = lock.as<DetectionSession>("detect objects");
    ingot_object* out = &non_null(objects, "objects");
    size_t& written = non_null(count, "count");
    const Camera checked = camera_of(non_null(camera, "camera"));
    if (detector.needs_ground() && std::to_array(camera->ground) == std::array<double, 3>{}) {
      fail(INGOT_BAD_INPUT,
           "camera.ground is zeros, and the model was trained with tilted cameras. Give the "
           "ground's normal, which for a level camera is 0, -1, 0");
    }
    const std::vector<RoadObject> found = detector.detect(
        picture_of(non_null(frame, "frame"), lock.context(), caller), checked,
        std::clamp<size_t>(capacity, INGOT_MOST_OBJECTS, INGOT_OBJECT_LIMIT), caller.on_progress());
    if (capacity < found.size())
      fail(INGOT_BUFFER_TOO_SMALL, "capacity is {}, and the frame has {} objects", capacity,
           found.size());
    for (const RoadObject& object : found)
      *out++ = object_of(object, detector.class_name(object.class_id));
    written = found.size();
  });
}

ingot_status ingot_canvas_side(const ingot_model* model, int32_t* side) {
  return guarded(nullptr, INGOT_FAILURE, [&](const Caller& /*caller*/) {
    non_null(side, "side") = non_null(model, "model").open->as<ColouringSession>("colour").size();
  });
}

ingot_status ingot_colour(ingot_model* model, const ingot_photograph* line_drawing,
                          const ingot_photograph* reference, const ingot_canvas* canvas,
                          const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& session = lock.as<ColouringSession>("colour");
    const auto& [data, bytes, memory] = non_null(canvas, "canvas");
    lock.context().check({"canvas", data, bytes, memory},
                         sizeof(Colour) * session.size() * session.size());
    const Picture result = session.colour(
        picture_of(non_null(line_drawing, "line_drawing"), lock.context(), caller,
                   AlphaMode::over_white),
        picture_of(non_null(reference, "reference"), lock.context(), caller, AlphaMode::over_white),
        caller.on_progress());
    lock.context().write(data, memory, std::as_bytes(std::span(result.pixels)), caller);
  });
}
