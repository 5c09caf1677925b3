#include "io/image/photograph.h"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>

#include <cstring>
#include <set>

#include "engine/error.h"
#include "io/console.h"
#include "io/image/decoders.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr size_t kLargestPhotographFile = size_t{1} << 30;

int orientation_in(const std::string& exif) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Photograph made_upright(const DecodedImage& image, int orientation) {
  const uint8_t* stored = image.bytes.data();
  const int width = image.width;
  const int height = image.height;
  const bool on_its_side = orientation > 4;
  const bool from_right = orientation % 4 >= 2;
  const bool from_bottom = orientation % 4 == 3 || orientation % 4 == 0;
  Picture picture{on_its_side ? height : width, on_its_side ? width : height,
                  std::vector<Colour>(size_t(width) * height)};
  if (orientation == 1) {
    std::memcpy(picture.pixels.data(), stored, picture.pixels.size() * sizeof(Colour));
    return {std::move(picture), {1, 0, 0, 0, 1, 0}, orientation};
  }
  const int across = from_right ? -1 : 1;
  const int down = from_bottom ? -1 : 1;
  const int x0 = from_right ? picture.width - 1 : 0;
  const int y0 = from_bottom ? picture.height - 1 : 0;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x, stored += 3) {
      const int64_t row = y0 + down * (on_its_side ? x : y);
      std::memcpy(&picture.pixels[row * picture.width + (x0 + across * (on_its_side ? y : x))],
                  stored, 3);
    }
  }
  const auto side = float(on_its_side);
  return {std::move(picture),
          {float(across) * (1 - side), float(across) * side, float(x0), float(down) * side,
           float(down) * (1 - side), float(y0)},
          orientation};
}

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xFF\xD8"); }

DecodedImage decode(std::string_view bytes, const fs::path& source, PixelFormat png_format) {
  if (is_jpeg(bytes)) return decode_jpeg(bytes, source);
  if (!bytes.starts_with("\x89PNG"))
    refuse("{}: is not a JPEG or PNG file. Restore it from a copy, or convert it", source.string());
  return decode_png(bytes, source, png_format);
}

}  // namespace

bool is_photograph(const fs::path& path) {
  const std::string extension = lowercase(path.extension());
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::string read_photograph_file(const fs::path& path) {
  return read_file(path, kLargestPhotographFile);
}

Photograph decode_photograph(std::string_view bytes, const fs::path& source, bool as_stored) {
  const DecodedImage image = decode(bytes, source, PixelFormat::rgb8);
  return made_upright(image, as_stored ? 1 : orientation_in(image.exif));
}

Picture decode_on_white(std::string_view bytes, const fs::path& source, JpegDecoder decoder) {
  DecodedImage image = decode(bytes, source, PixelFormat::rgba8);
  if (!is_jpeg(bytes)) {
    // Each pixel shrinks in place from four bytes to three.
    for (size_t i = 0; i < image.bytes.size() / 4; ++i) {
      const uint8_t* pixel = &image.bytes[4 * i];
      std::ranges::copy(on_white({pixel[0], pixel[1], pixel[2]}, pixel[3]), &image.bytes[3 * i]);
    }
  } else if (decoder == JpegDecoder::stb && image.has_huffman_tables) {
    // Without tables, stb would decode with whatever its memory holds.
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
        stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), int(bytes.size()),
                              &width, &height, nullptr, 3),
        stbi_image_free);
    if (pixels && width == image.width && height == image.height)
      std::copy_n(pixels.get(), image.bytes.size(), image.bytes.begin());
  }
  return made_upright(image, orientation_in(image.exif)).picture;
}

DepthMap decode_depth_map(std::string_view bytes, const fs::path& source) {
  const DecodedImage image = decode_png(bytes, source, PixelFormat::grey16);
  DepthMap map{image.width, image.height, std::vector<uint16_t>(image.bytes.size() / 2)};
  std::memcpy(map.values.data(), image.bytes.data(), image.bytes.size());
  return map;
}

std::vector<fs::path> photographs_among(const std::vector<fs::path>& inputs,
                                        const std::function<bool(const fs::path&)>& expected) {
  std::set<fs::path> photos;
  for (const fs::path& input : inputs) {
    if (!fs::exists(input)) refuse("{}: does not exist. Check the path", input.string());
    const bool is_folder = fs::is_directory(input);
    std::vector<fs::path> files = is_folder ? visible_entries(input) : std::vector{input};
    std::vector<std::string> skipped;
    std::erase_if(files, [&](const fs::path& file) {
      if (!is_photograph(file) && !expected(file)) skipped.push_back(file.filename());
      return !is_photograph(file) || (is_folder && file.string().ends_with(kOverlayEnding));
    });
    if (files.empty())
      refuse("{}: is not a photograph, nor a folder with any. Names end in .jpg, .jpeg or .png",
             input.string());
    if (!skipped.empty())
      warn(fmt::format("{}: these are not JPEG or PNG files, and are left out: {}", input.string(),
                       short_list(skipped)));
    for (const fs::path& file : files) photos.insert(fs::absolute(file).lexically_normal());
  }
  return {photos.begin(), photos.end()};
}

}  // namespace ingot
