// Reads the C API's photographs, and passes them to a model a group at a time.
#pragma once

#include "api/device_context.h"
#include "models/inference_session.h"

namespace ingot::api {

// A validated photograph. Its pixels are copied only if they lie in device memory.
class PhotographArgument {
 public:
  PhotographArgument(const ingot_photograph& given, const DeviceContext& context,
                     const Caller& caller);
  PhotographArgument(const PhotographArgument&) = delete;  // the view may point into `staging_`
  PhotographArgument& operator=(const PhotographArgument&) = delete;

  // Ignores any alpha channel.
  const PictureView& view() const { return *view_; }
  // Returns a copy, composited over white.
  Picture over_white() const;

 private:
  std::vector<std::byte> staging_;
  std::optional<PictureView> view_;
};

// The photographs of one call, with the model and the caller.
struct Photographs {
  std::span<const ingot_photograph> all;
  bool is_batch;  // so messages say which photograph they are about
  const DeviceContext& context;
  const Caller& caller;

  // `boxes` is null, or has a box for each photograph.
  std::vector<Landmarks> find_landmarks(LandmarkSession& model, const ingot_box* boxes) const;
  std::vector<std::vector<FoundFace>> find_faces(LandmarkSession& model,
                                                 const ingot_box* boxes) const;
  std::vector<std::vector<RoadObject>> detect_objects(DetectionSession& model,
                                                      const ingot_camera* cameras,
                                                      size_t max_objects) const;
};

ingot_face face_of(const FoundFace& face);
// Returns the end of the range that it has written.
ingot_landmark* copy_landmarks(const Landmarks& found, ingot_landmark* out);
ingot_object object_of(const RoadObject& object, const std::string& name);

}  // namespace ingot::api
