#include "api/volumes.h"

#include "io/volume/voxels.h"

namespace ingot::api {
namespace {

static_assert(int(formats::Scalar::u8) + 1 == INGOT_UINT8 &&
              int(formats::Scalar::f64) + 1 == INGOT_FLOAT64);

// The C API orders axes x, y, z, but Ingot's arrays have their slowest axis first.
void set_geometry(Geometry& geometry, const ingot_volume& given) {
  for (int a = 0; a < 3; ++a) {
    const Vector3 axis{given.direction[a], given.direction[3 + a], given.direction[6 + a]};
    if (!(std::abs(length(axis) - 1) < 1e-3)) {
      fail(INGOT_BAD_INPUT,
           "column {} of volume.direction has the length {:.6g}. Give unit vectors, without the "
           "spacing",
           a, length(axis));
    }
    geometry.axes[2 - a] = unit(axis);
    geometry.spacing[2 - a] = given.spacing[a];
    geometry.origin[a] = given.origin[a];
  }
}

}  // namespace

VolumeArgument::VolumeArgument(const ingot_volume& given, const SegmentationSession& model,
                               const DeviceContext& context)
    : given_(given), context_(context) {
  check_constant(given.type, INGOT_UINT8, INGOT_FLOAT64, "volume.type");
  check_constant(given.interleaved, 0, 1, "volume.interleaved");
  if (const std::vector<int> counts = model.channel_counts();
      std::ranges::count(counts, given.channels) == 0) {
    fail(INGOT_WRONG_CHANNELS, "volume.channels is {}, and the model takes {}", given.channels,
         fmt::join(counts, " or "));
  }
  const std::array<int64_t, 3> size{given.size[0], given.size[1], given.size[2]};
  with_context(kScanInMemory, [&] { formats::set_dimensions(shape_, size, given.channels); });
  bytes_ = voxels() * given.channels * size_of(formats::Scalar(given.type - 1));
  context.check(buffer(), bytes_);
  set_geometry(shape_.header.geometry, given);
}

Volume VolumeArgument::read(const Caller& caller) const {
  const auto scalar = formats::Scalar(given_.type - 1);
  std::vector<std::byte> copy;
  const std::byte* raw = context_.read(buffer(), bytes_, copy, caller);
  Volume result = shape_;
  result.voxels.resize(voxels() * result.channels);
  const bool interleaved = given_.interleaved != 0;
  for (int64_t channel = 0; channel < result.channels; ++channel) {
    formats::to_floats(raw + (interleaved ? channel : channel * voxels()) * size_of(scalar), scalar,
                       interleaved ? result.channels : 1,
                       std::span(result.voxels).subspan(channel * voxels(), voxels()));
  }
  formats::clear_surrounding_nan(result);
  with_context(kScanInMemory, [&] { formats::check_values(result); });
  return result;
}

LabelsArgument::LabelsArgument(const ingot_labels& given, int64_t voxels,
                               const SegmentationSession& model, const DeviceContext& context)
    : given_(given), context_(context) {
  const bool narrow = given.type == INGOT_UINT8;
  if (!narrow && given.type != INGOT_UINT16)
    fail(INGOT_INVALID_ARGUMENT, "labels.type is {}, and not INGOT_UINT8 or INGOT_UINT16",
         given.type);
  if (narrow && model.highest_label() > UINT8_MAX) {
    fail(INGOT_INVALID_ARGUMENT, "labels.type is INGOT_UINT8, and the model's labels go up to {}",
         model.highest_label());
  }
  context.check({"labels", given.data, given.bytes, given.memory}, voxels * (narrow ? 1 : 2));
}

void LabelsArgument::write(const LabelMap& labels, const Caller& caller) const {
  if (given_.type == INGOT_UINT16)
    return context_.write(given_.data, given_.memory, std::as_bytes(std::span(labels)), caller);
  const std::vector<uint8_t> narrow(labels.begin(), labels.end());
  context_.write(given_.data, given_.memory, std::as_bytes(std::span(narrow)), caller);
}

std::vector<Click> clicks_of(const ingot_click* clicks, size_t count) {
  using enum Click::Coordinates;
  std::vector<Click> result;
  for (size_t i = 0; i < count; ++i) {
    const auto& [position, coordinates, kind] = (&non_null(clicks, "clicks"))[i];
    const std::string name = fmt::format("clicks[{}]", i);
    check_constant(coordinates, INGOT_VOXELS, INGOT_RAS, name + ".coordinates");
    check_constant(kind, INGOT_FOREGROUND, INGOT_BACKGROUND, name + ".kind");
    result.push_back({kind == INGOT_FOREGROUND, std::array{voxel, lps, ras}[coordinates - 1],
                      std::to_array(position), name});
  }
  return result;
}

}  // namespace ingot::api
