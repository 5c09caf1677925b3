// Converts the C API's volumes, labels and clicks, validating each before its data is read.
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

}  // namespace ingot::api
