#include "tests/support/dicom.h"

#include <fmt/format.h>

#include <cmath>

namespace ingot::test {
namespace {

constexpr const char* kCtImage = "1.2.840.10008.5.1.4.1.1.2";

template <class T>
std::string little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string decimals(const auto& values) { return fmt::format("{:.9g}", fmt::join(values, "\\")); }

std::string encoded(uint32_t tag, DicomSlice::Element element, bool explicit_types) {
  auto& [type, value] = element;
  if (value.size() % 2 != 0) value += type == "UI" ? '\0' : ' ';
  const std::string start = little_endian(uint16_t(tag >> 16)) + little_endian(uint16_t(tag));
  if (!explicit_types) return start + little_endian(uint32_t(value.size())) + value;
  if (type == "OW" || type == "SQ")
    return start + type + little_endian(uint16_t{0}) + little_endian(uint32_t(value.size())) +
           value;
  return start + type + little_endian(uint16_t(value.size())) + value;
}

}  // namespace

DicomSlice::DicomSlice(const Geometry& grid, int index, std::span<const float> voxels, double slope,
                       double intercept) {
  const auto number = [](int value) { return Element{"US", little_endian(uint16_t(value))}; };
  const size_t area = size_t(grid.size[1]) * grid.size[2];
  std::string pixels;
  for (const float value : voxels.subspan(index * area, area))
    pixels += little_endian(int16_t(std::lround((value - intercept) / slope)));
  elements = {{0x00080016, {"UI", kCtImage}},
              {0x00080018, {"UI", fmt::format("1.2.3.4.{}", index)}},
              {0x00080060, {"CS", "CT"}},
              {0x0008103E, {"LO", "Portal venous"}},
              {0x00180050, {"DS", "7"}},  // the thickness is not the spacing
              {0x0020000E, {"UI", "1.2.3.4"}},
              {0x00200011, {"IS", "2"}},
              {0x00200013, {"IS", std::to_string(100 - index)}},
              {0x00200032, {"DS", decimals(grid.to_world({double(index), 0, 0}))}},
              {0x00200037, {"DS", decimals(grid.axes[2]) + "\\" + decimals(grid.axes[1])}},
              {0x00280002, number(1)},
              {0x00280004, {"CS", "MONOCHROME2"}},
              {0x00280010, number(grid.size[1])},
              {0x00280011, number(grid.size[2])},
              {0x00280030, {"DS", decimals(std::array{grid.spacing[1], grid.spacing[2]})}},
              {0x00280100, number(16)},
              {0x00280101, number(16)},
              {0x00280102, number(15)},
              {0x00280103, number(1)},
              {0x00281052, {"DS", decimals(std::array{intercept})}},
              {0x00281053, {"DS", decimals(std::array{slope})}},
              {0x7FE00010, {"OW", pixels}}};
}

std::string DicomSlice::bytes() const {
  const std::string meta =
      encoded(0x00020002, elements.at(0x00080016), true) +
      encoded(0x00020010, {"UI", explicit_types ? "1.2.840.10008.1.2.1" : "1.2.840.10008.1.2"},
              true);
  std::string file = std::string(128, '\0') + "DICM" +
                     encoded(0x00020000, {"UL", little_endian(uint32_t(meta.size()))}, true) + meta;
  for (const auto& [tag, element] : elements) file += encoded(tag, element, explicit_types);
  return file;
}

void write_dicom_series(const fs::path& folder, const Geometry& grid,
                        std::span<const float> voxels) {
  make_folder(folder);
  for (int index = 0; index < grid.size[0]; ++index)
    write_file(folder / fmt::format("IM{}", index * 37 % 101),
               {DicomSlice(grid, index, voxels, 0.5, -1024 + index).bytes()});
}

}  // namespace ingot::test
