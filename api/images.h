// Converts between the C API's structs and Ingot's, validating each before its data is read.
#pragma once

#include "api/device_context.h"
#include "models/inference_session.h"

namespace ingot::api {

class VolumeArgument {
 public:
  VolumeArgument(const ingot_volume& given, const SegmentationSession& model,
                 const DeviceContext& context);

  int64_t voxels() const { return volume(shape_.geometry().size); }
  Volume read(const Caller& caller) const;

 private:
  CallerMemory buffer() const { return {"volume", given_.data, given_.bytes, given_.memory}; }

  ingot_volume given_;
  const DeviceContext& context_;
  Volume shape_;  // without voxels
  size_t bytes_;
};

class LabelsArgument {
 public:
  LabelsArgument(const ingot_labels& given, int64_t voxels, const SegmentationSession& model,
                 const DeviceContext& context);

  void write(const LabelMap& labels, const Caller& caller) const;

 private:
  ingot_labels given_;
  const DeviceContext& context_;
};

std::vector<Click> clicks_of(const ingot_click* clicks, size_t count);

// How to read transparent pixels: ignore the alpha channel, or composite over white.
enum class AlphaMode : uint8_t { ignore, over_white };
Picture picture_of(const ingot_photograph& given, const DeviceContext& context,
                   const Caller& caller, AlphaMode alpha = AlphaMode::ignore);
// Returns nothing for a null box.
std::optional<Square> square_of(const ingot_box* box);

ingot_face face_of(const FoundFace& face);
// Returns the end of the range that it has written.
ingot_landmark* copy_landmarks(const Landmarks& found, ingot_landmark* out);

Camera camera_of(const ingot_camera& given);
ingot_object object_of(const RoadObject& object, const std::string& name);

}  // namespace ingot::api
