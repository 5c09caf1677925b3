#include "tests/support/faces.h"

#include <stb/stb_image_write.h>

#include <boost/crc.hpp>
#include <random>

namespace ingot::test {
namespace {

// A big-endian TIFF header, and one directory with only the orientation.
std::string tiff_with(int orientation) {
  using namespace std::string_literals;
  return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + char(orientation) + "\0\0\0\0\0\0"s;
}

}  // namespace

DrawnFace::DrawnFace(int index) : picture{56, 48, std::vector<Colour>(size_t{56} * 48)} {
  std::mt19937 random(index);
  const auto jitter = [&](int most) {
    return float(int(random() % (8 * most + 1)) - 4 * most) / 4;
  };
  const Point2 centre{28 + jitter(6), 24 + jitter(4)};
  points = {{-10, -9}, {10, -9}, {0, 0}, {-6, 9}, {6, 9}};
  for (auto& [x, y] : points) x += centre.x + jitter(3), y += centre.y + jitter(3);
  for (int i = 0; i < 56 * 48; ++i) {
    const int row = i / 56;
    picture.pixels[i] = {60, 60, 60};
    for (size_t p = 0; p < points.size(); ++p) {
      if (std::hypot(float(i % 56) - points[p].x, float(row) - points[p].y) < 2.5F)
        picture.pixels[i] = std::array<Colour, 5>{
            {{255, 0, 0}, {255, 0, 0}, {0, 255, 0}, {0, 90, 255}, {0, 90, 255}}}[p];
    }
  }
}

std::string jpeg_of(const Picture& picture, int orientation) {
  using namespace std::string_literals;
  std::string bytes;
  const auto append = [](void* to, void* data, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), count);
  };
  stbi_write_jpg_to_func(append, &bytes, picture.width, picture.height, 3, picture.pixels.data(),
                         100);
  const std::string exif = "Exif\0\0"s + tiff_with(orientation);
  if (orientation != 0) bytes.insert(2, "\xFF\xE1\0"s + char(exif.size() + 2) + exif);
  return bytes;
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const auto big_endian = [](uint32_t value) {
    return std::string{char(value >> 24), char(value >> 16), char(value >> 8), char(value)};
  };
  const std::string body = type + data;
  boost::crc_32_type crc;
  crc.process_bytes(body.data(), body.size());
  return big_endian(uint32_t(data.size())) + body + big_endian(crc.checksum());
}

std::string png_of(const Picture& picture, int orientation) {
  constexpr size_t kAfterHeader = 33;
  std::string bytes = to_png(picture);
  if (orientation != 0) bytes.insert(kAfterHeader, png_chunk("eXIf", tiff_with(orientation)));
  return bytes;
}

void write_faces(const Scratch& scratch, const fs::path& folder, int count, int first) {
  for (int i = first; i < first + count; ++i) {
    const DrawnFace face(i);
    scratch.write(folder / fmt::format("face_{:02}.png", i), to_png(face.picture));
    scratch.write(folder / fmt::format("face_{:02}.pts", i), to_pts_text(face.points, 1));
  }
}

std::string tsv_row(const std::string& image, const Points& points) {
  std::vector<float> numbers;
  for (const auto& [x, y] : points) numbers.insert(numbers.end(), {x, y});
  const Square square = square_around(points);
  return fmt::format("{}\t1,2,3,4,5,6,7,8,9,10\t{}\t{}\t{}\t{}", image, fmt::join(numbers, ","),
                     1.25 * square.side / 200, square.centre.x, square.centre.y);
}

}  // namespace ingot::test
