#include "io/image/picture.h"

#include <stb/stb_image_write.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <stdexcept>

namespace ingot {
namespace {

std::string encoded(decltype(&stbi_write_png_to_func) write, const Picture& picture, int option) {
  std::string file;
  const auto append = [](void* to, void* bytes, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), count);
  };
  if (write(append, &file, picture.width, picture.height, 3, picture.pixels.data(), option) == 0)
    throw std::runtime_error("cannot encode a picture");
  return file;
}

}  // namespace

Colour class_colour(int index) {
  // Okabe and Ito's palette. Later classes reuse it in lighter, and then darker, shades.
  constexpr std::array<Colour, 7> kPalette{{{230, 159, 0},
                                            {86, 180, 233},
                                            {0, 158, 115},
                                            {204, 121, 167},
                                            {240, 228, 66},
                                            {213, 94, 0},
                                            {0, 114, 178}}};
  Colour colour = kPalette[index % kPalette.size()];
  const size_t round = index / kPalette.size() % 3;
  for (uint8_t& part : colour)
    part = uint8_t(std::array{int{part}, (part + 255) / 2, part * 3 / 5}[round]);
  return colour;
}

std::string to_png(const Picture& picture) { return encoded(stbi_write_png_to_func, picture, 0); }

std::string to_jpeg(const Picture& picture) {
  constexpr int kQuality = 95;
  return encoded(stbi_write_jpg_to_func, picture, kQuality);
}

std::string to_data_url(const Picture& picture) {
  const std::string png = to_png(picture);
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  return "data:image/png;base64," +
         std::string(Base64(png.data()), Base64(png.data() + png.size())) +
         std::string((3 - png.size() % 3) % 3, '=');
}

}  // namespace ingot
