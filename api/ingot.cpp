// The functions of ingot.h.
#include <numeric>
#include <ranges>

#include "api/open_model.h"
#include "api/photographs.h"
#include "api/volumes.h"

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

namespace {

// A batch may be empty, and its pointers may then be null.
template <class T>
std::span<T> array_of(T* first, size_t count, const char* name) {
  return {count == 0 ? first : &non_null(first, name), count};
}

// Sets each list's count, and fails unless the lists fit together.
void set_counts(const auto& lists, std::span<size_t> counts, size_t capacity, const char* noun) {
  std::ranges::transform(lists, counts.begin(), std::ranges::size);
  if (const size_t needed = std::reduce(counts.begin(), counts.end()); capacity < needed)
    fail(INGOT_BUFFER_TOO_SMALL, "capacity is {}, and there are {} {}", capacity, needed, noun);
}

ingot_status find_landmarks(bool is_batch, ingot_model* model, const ingot_photograph* photographs,
                            const ingot_box* boxes, size_t count, ingot_landmark* landmarks,
                            size_t capacity, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& finder = lock.as<LandmarkSession>("find landmarks");
    ingot_landmark* out = array_of(landmarks, count, "landmarks").data();
    if (capacity / finder.landmark_count() < count)
      fail(INGOT_BUFFER_TOO_SMALL, "capacity is {}, and a face has {} landmarks", capacity,
           finder.landmark_count());
    const Photographs given{array_of(photographs, count, "photograph"), is_batch, lock.context(),
                            caller};
    for (const Landmarks& found : given.find_landmarks(finder, boxes))
      out = copy_landmarks(found, out);
  });
}

ingot_status find_faces(bool is_batch, ingot_model* model, const ingot_photograph* photographs,
                        const ingot_box* boxes, size_t count, ingot_face* faces,
                        ingot_landmark* landmarks, size_t capacity, size_t* counts,
                        const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& finder = lock.as<LandmarkSession>("find faces");
    ingot_face* face_out = array_of(faces, count, "faces").data();
    ingot_landmark* points_out = array_of(landmarks, count, "landmarks").data();
    const std::span counts_out = array_of(counts, count, is_batch ? "counts" : "count");
    const Photographs given{array_of(photographs, count, "photograph"), is_batch, lock.context(),
                            caller};
    const auto found = given.find_faces(finder, boxes);
    set_counts(found, counts_out, capacity, "faces");
    for (const FoundFace& face : found | std::views::join) {
      *face_out++ = face_of(face);
      points_out = copy_landmarks(face.landmarks, points_out);
    }
  });
}

ingot_status detect_objects(bool is_batch, ingot_model* model, const ingot_photograph* frames,
                            const ingot_camera* cameras, size_t count, ingot_object* objects,
                            size_t capacity, size_t* counts, const ingot_call* call) {
  return guarded(call, INGOT_BAD_INPUT, [&](const Caller& caller) {
    const OpenModel::CallLock lock(non_null(model, "model").open, caller);
    auto& detector = lock.as<DetectionSession>("detect objects");
    ingot_object* out = array_of(objects, count, "objects").data();
    const std::span counts_out = array_of(counts, count, is_batch ? "counts" : "count");
    const Photographs given{array_of(frames, count, "frame"), is_batch, lock.context(), caller};
    const size_t max_objects =
        is_batch ? size_t{INGOT_OBJECT_LIMIT}
                 : std::clamp<size_t>(capacity, INGOT_MOST_OBJECTS, INGOT_OBJECT_LIMIT);
    const auto found =
        given.detect_objects(detector, array_of(cameras, count, "camera").data(), max_objects);
    set_counts(found, counts_out, capacity, "objects");
    for (const RoadObject& object : found | std::views::join)
      *out++ = object_of(object, detector.class_name(object.class_id));
  });
}

}  // namespace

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
  return find_landmarks(/*is_batch=*/false, model, photograph, box, 1, landmarks, capacity, call);
}

ingot_status ingot_find_landmarks_batch(ingot_model* model, const ingot_photograph* photographs,
                                        const ingot_box* boxes, size_t count,
                                        ingot_landmark* landmarks, size_t capacity,
                                        const ingot_call* call) {
  return find_landmarks(/*is_batch=*/true, model, photographs, boxes, count, landmarks, capacity,
                        call);
}

ingot_status ingot_find_faces(ingot_model* model, const ingot_photograph* photograph,
                              const ingot_box* box, ingot_face* faces, ingot_landmark* landmarks,
                              size_t capacity, size_t* count, const ingot_call* call) {
  return find_faces(/*is_batch=*/false, model, photograph, box, 1, faces, landmarks, capacity,
                    count, call);
}

ingot_status ingot_find_faces_batch(ingot_model* model, const ingot_photograph* photographs,
                                    const ingot_box* boxes, size_t count, ingot_face* faces,
                                    ingot_landmark* landmarks, size_t capacity, size_t* counts,
                                    const ingot_call* call) {
  return find_faces(/*is_batch=*/true, model, photographs, boxes, count, faces, landmarks, capacity,
                    counts, call);
}

ingot_status ingot_detect_objects(ingot_model* model, const ingot_photograph* frame,
                                  const ingot_camera* camera, ingot_object* objects,
                                  size_t capacity, size_t* count, const ingot_call* call) {
  size_t found = 0;  // unlike a batch, this call writes no count when it fails
  const ingot_status status = detect_objects(/*is_batch=*/false, model, frame, camera, 1, objects,
                                             capacity, count ? &found : nullptr, call);
  if (count && status == INGOT_OK) *count = found;
  return status;
}

ingot_status ingot_detect_objects_batch(ingot_model* model, const ingot_photograph* frames,
                                        const ingot_camera* cameras, size_t count,
                                        ingot_object* objects, size_t capacity, size_t* counts,
                                        const ingot_call* call) {
  return detect_objects(/*is_batch=*/true, model, frames, cameras, count, objects, capacity, counts,
                        call);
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
    const auto read = [&](const ingot_photograph* given, const char* name) {
      return PhotographArgument(non_null(given, name), lock.context(), caller).over_white();
    };
    const Picture result = session.colour(read(line_drawing, "line_drawing"),
                                          read(reference, "reference"), caller.on_progress());
    lock.context().write(data, memory, std::as_bytes(std::span(result.pixels)), caller);
  });
}
