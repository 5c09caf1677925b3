// Says what a DICOM file is, and where its slices lie. See dicom_slices.h.
#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "io/text.h"
#include "io/volume/dicom_header.h"
#include "io/volume/dicom_slices.h"

namespace ingot::formats {
namespace {

constexpr const char* kConverterCure = "Convert the series to NIfTI, with dcm2niix for example";

constexpr uint32_t kStorageClass = 0x00020002, kImageType = 0x00080008, kSopClass = 0x00080016,
                   kModality = 0x00080060, kSeriesDescription = 0x0008103E, kFrameType = 0x00089007,
                   kPatientId = 0x00100020, kThickness = 0x00180050, kSeries = 0x0020000E,
                   kSeriesNumber = 0x00200011, kInstance = 0x00200013, kPosition = 0x00200032,
                   kDirections = 0x00200037, kSamples = 0x00280002, kPhotometry = 0x00280004,
                   kFrames = 0x00280008, kRows = 0x00280010, kColumns = 0x00280011,
                   kPixelSpacing = 0x00280030, kBits = 0x00280100, kIntercept = 0x00281052,
                   kSlope = 0x00281053;

// Whether a storage class of PS3.4 holds images. That excludes waveforms, presentation states, raw
// data and registrations, reports, documents and radiotherapy objects.
bool is_image_class(const std::string& uid) {
  const std::string root = "1.2.840.10008.5.1.4.1.1.";
  return uid.empty() || (uid.starts_with(root) &&
                         std::ranges::none_of(std::array{"9.", "11.", "66.", "88.", "104.", "481."},
                                              [&](const char* kind) {
                                                return (uid + ".").starts_with(root + kind);
                                              }));
}

Geometry plane_of(const DicomHeader& tags, int frame) {
  const std::vector<double> position = tags.decimals(kPosition, 3, frame);
  const std::vector<double> directions = tags.decimals(kDirections, 6, frame);
  const std::vector<double> spacing = tags.decimals(kPixelSpacing, 2, frame);  // rows, then columns
  const std::vector<double> thickness = tags.decimals(kThickness, 1, frame);
  if (position.empty() || directions.empty() || spacing.empty())
    refuse(
        "has no position, orientation or pixel spacing. Move it away, or export the series again");
  const Vector3 along_row = unit({directions[0], directions[1], directions[2]});
  const Vector3 down_column = unit({directions[3], directions[4], directions[5]});
  const Geometry plane{
      {1, tags.unsigned_short(kRows), tags.unsigned_short(kColumns)},
      {!thickness.empty() && thickness[0] > 0 ? thickness[0] : 1, spacing[0], spacing[1]},
      {position[0], position[1], position[2]},
      {unit(cross(along_row, down_column)), down_column, along_row}};
  if (!std::isfinite(length(plane.to_world({1, 1, 1}))) || std::ranges::min(spacing) <= 0)
    refuse("has an impossible geometry: {}. Export it again", plane.text());
  return plane;
}

double rescaling(const DicomHeader& tags, uint32_t tag, int frame, double usual) {
  const std::string text = tags.text(tag, frame);
  if (text.empty()) return usual;
  const std::vector<double> number = tags.decimals(tag, 1, frame);
  if (number.empty())
    refuse("its rescaling has \"{}\", which is not a number. Export it again", text);
  return number[0];
}

void check_pixel_bytes(const DicomHeader& tags, int frames) {
  const uint64_t row_bytes =
      uint64_t(tags.unsigned_short(kColumns)) * tags.unsigned_short(kBits) / 8;
  const uint64_t wanted = row_bytes * tags.unsigned_short(kRows) * frames;
  // Some scanners pad the pixel data, so up to one extra row is allowed.
  if (const uint64_t held = tags.plain_pixel_bytes.value_or(wanted);
      held < wanted || held > wanted + row_bytes) {
    refuse("holds {} bytes of pixels, and its header accounts for {}. {}", held, wanted,
           kConverterCure);
  }
}

void add_slices(DicomFile& file, const DicomHeader& tags) {
  file.is_enhanced = !tags.frames.empty();
  file.frames = std::max(int(tags.frames.size()), 1);
  if (parse_number(tags.text(kFrames)).value_or(1) != file.frames ||
      tags.text(kImageType).find("MOSAIC") != std::string::npos)
    refuse("holds several frames, and does not give the position of each. {}", kConverterCure);
  if (tags.unsigned_short(kSamples) > 1 || !tags.text(kPhotometry).starts_with("MONOCHROME"))
    refuse("is not a grey image. Move it away, or export the scan itself");
  check_pixel_bytes(tags, file.frames);
  const std::string name = file.path.filename();
  std::vector<DicomSlice> slices;
  for (int frame = 0; frame < file.frames; ++frame) {
    if (tags.text(kFrameType, frame).find("LOCALIZER") != std::string::npos) continue;
    slices.push_back({file.frames > 1 ? fmt::format("frame {} of {}", frame + 1, name) : name,
                      plane_of(tags, frame),
                      file.frames > 1 ? std::nullopt : parse_integer(tags.text(kInstance)), 0,
                      frame, rescaling(tags, kSlope, frame, 1),
                      rescaling(tags, kIntercept, frame, 0)});
  }
  file.slices = std::move(slices);
}

}  // namespace

DicomFile DicomFile::read(const fs::path& path) {
  const DicomHeader tags = with_context(path.filename(), [&] { return DicomHeader::read(path); });
  const auto is_a = [&](const char* type) {
    return tags.text(kImageType).find(type) != std::string::npos;
  };
  const std::string uid = tags.text(tags.text(kStorageClass).empty() ? kSopClass : kStorageClass);
  if (!tags.has_pixels && is_image_class(uid))
    refuse("{}: is cut short before its pixels. Copy or export it again", path.filename().string());
  if (!tags.has_pixels || tags.text(kModality) == "RTDOSE" || tags.text(kModality) == "SEG" ||
      is_a("LOCALIZER") || is_a("SCREEN SAVE"))
    return {path};
  DicomFile file{
      path, (uid + ".").starts_with("1.2.840.10008.5.1.4.1.1.7.") ? Kind::capture : Kind::scan,
      tags.text(kSeries),
      fmt::format("number {} \"{}\"", tags.text(kSeriesNumber), tags.text(kSeriesDescription)),
      tags.text(kPatientId)};
  try {
    add_slices(file, tags);
    if (file.slices.empty()) file.kind = Kind::other;
  } catch (const InputError& error) {
    file.problem = fmt::format("{}: {}", path.filename().string(), error.what());
  }
  return file;
}

}  // namespace ingot::formats
