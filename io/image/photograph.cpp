#include "io/image/photograph.h"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>

#include <bitset>
#include <climits>
#include <cstring>
#include <set>

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr size_t kLargestPhotographFile = size_t{1} << 30;
constexpr std::string_view kExifStart = "Exif\0\0"sv;

size_t big_endian(std::string_view bytes) {
  size_t value = 0;
  for (const char byte : bytes) value = value << 8 | uint8_t(byte);
  return value;
}

// What stb does not tell. Some of its versions decode half a file with no complaint.
struct Container {
  std::string exif;
  bool whole = false;
};

// stb overruns a table of over 256 codes, and aborts on one that a scan uses and nothing defines.
class HuffmanTables {
 public:
  bool define(std::string_view body) {
    constexpr size_t kStart = 17;  // the table's number, and its count of codes of each length
    while (body.size() >= kStart) {
      size_t codes = 0;
      for (const char count : body.substr(1, kStart - 1)) codes += uint8_t(count);
      if (codes > 256 || kStart + codes > body.size()) return false;
      defined_.set(uint8_t(body[0]));
      body.remove_prefix(kStart + codes);
    }
    return body.empty();
  }

  bool serve(std::string_view scan, bool progressive) const {
    if (scan.size() < 6) return false;
    const bool from_dc = scan[scan.size() - 3] == 0;
    const bool refines = uint8_t(scan.back()) >> 4 != 0;
    for (size_t at = 2; at + 3 < scan.size(); at += 2) {
      const auto tables = uint8_t(scan[at]);
      if (from_dc && !refines && !defined_[tables >> 4]) return false;
      if (!(progressive && from_dc) && !defined_[0x10 | (tables & 0xF)]) return false;
    }
    return true;
  }

 private:
  std::bitset<256> defined_;
};

Container jpeg_container(std::string_view bytes) {
  Container found;
  HuffmanTables tables;
  bool progressive = false;
  bool has_pixels = false;
  for (size_t at = 2; (at = bytes.find('\xFF', at)) < bytes.size() - 1;) {
    const auto marker = uint8_t(bytes[at + 1]);
    if (marker == 0xFF || marker == 0 || (marker >= 0xD0 && marker <= 0xD7)) {
      ++at;  // padding, or a part of the pixels
      continue;
    }
    found.whole = marker == 0xD9 && has_pixels;
    if (marker == 0xD9 || at + 4 > bytes.size()) break;
    const size_t length = big_endian(bytes.substr(at + 2, 2));
    const std::string_view body = bytes.substr(at + 4, length - 2);
    if (marker == 0xE1 && body.starts_with(kExifStart) && found.exif.empty()) found.exif = body;
    if (marker == 0xC4 && !tables.define(body)) break;
    if (marker == 0xDA && !tables.serve(body, progressive)) break;
    progressive = progressive || marker == 0xC2;
    has_pixels = has_pixels || marker == 0xDA;
    at += 2 + length;
  }
  return found;
}

Container png_container(std::string_view bytes) {
  Container found;
  for (size_t at = 8; at + 8 <= bytes.size() && !found.whole;) {
    const size_t length = big_endian(bytes.substr(at, 4));
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "eXIf") found.exif = std::string(kExifStart).append(bytes.substr(at + 8, length));
    found.whole = type == "IEND";
    at += 12 + length;
  }
  return found;
}

// stb allocates what the header claims, and makes up the pixels that a JPEG lacks.
void check_claimed_size(std::string_view bytes, bool jpeg, const fs::path& source) {
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), int(bytes.size()),
                            &width, &height, &channels) == 0) {
    if (jpeg || bytes.size() < 24) return;
    // It does not tell the size of a PNG that is too large for it.
    width = int(std::min<size_t>(big_endian(bytes.substr(16, 4)), INT_MAX));
    height = int(std::min<size_t>(big_endian(bytes.substr(20, 4)), INT_MAX));
  }
  const int64_t pixels = int64_t{width} * height;
  const std::string claim = fmt::format("{}: has {}x{} pixels", source.string(), width, height);
  if (pixels > kMaxPixels) {
    refuse("{}, and a photograph may have {} million. Crop it, or make it smaller", claim,
           kMaxPixels / 1'000'000);
  }
  // At best, JPEG spends a bit on 64 pixels, and PNG's deflate one on 1032 pixels of a bit each.
  if (pixels > std::ssize(bytes) * 8 * (jpeg ? 64 : 1032))
    refuse("{}, which {} bytes cannot hold. Restore it from a copy", claim, bytes.size());
  const double needed = 2.0 * sizeof(Colour) * double(pixels);  // as decoded, and upright
  if (needed > 0x1p26 && needed > double(cpu::available_memory())) {
    refuse("{}, which need {} of memory, more than is free. Crop it, or make it smaller", claim,
           format_bytes(needed));
  }
}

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

Photograph made_upright(const stbi_uc* stored, int width, int height, int orientation) {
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

// In place, from four bytes for each pixel to three.
void lay_on_white(stbi_uc* bytes, int64_t pixels) {
  for (int64_t i = 0; i < pixels; ++i) {
    const stbi_uc* pixel = bytes + 4 * i;
    std::ranges::copy(on_white({pixel[0], pixel[1], pixel[2]}, pixel[3]), bytes + 3 * i);
  }
}

Photograph decoded(std::string_view bytes, const fs::path& source, bool as_stored, bool whitens) {
  const bool jpeg = bytes.starts_with("\xFF\xD8");
  if (!jpeg && !bytes.starts_with("\x89PNG"))
    refuse("{}: is not a JPEG or PNG file. Restore it from a copy, or convert it", source.string());
  const auto refuse_damaged = [&](const char* cause) {
    refuse(
        "{}: cannot be decoded: {}. Restore it from a copy, or save it again as an 8-bit JPEG or "
        "PNG",
        source.string(), cause);
  };
  const Container container = jpeg ? jpeg_container(bytes) : png_container(bytes);
  if (!container.whole) refuse_damaged("it is cut short, or corrupt");
  check_claimed_size(bytes, jpeg, source);

  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  int width = 0;
  int height = 0;
  int channels = 0;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(data, int(bytes.size()), &width, &height, &channels, whitens ? 4 : 3),
      stbi_image_free);
  if (!pixels) refuse_damaged(stbi_failure_reason());
  if (whitens) lay_on_white(pixels.get(), int64_t{width} * height);
  return made_upright(pixels.get(), width, height, as_stored ? 1 : orientation_in(container.exif));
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
  return decoded(bytes, source, as_stored, /*whitens=*/false);
}

Picture decode_on_white(std::string_view bytes, const fs::path& source) {
  return decoded(bytes, source, /*as_stored=*/false, /*whitens=*/true).picture;
}

DepthMap decode_depth_map(std::string_view bytes, const fs::path& source) {
  const auto refuse_damaged = [&](const char* cause) {
    refuse(
        "{}: is not a depth map: {}. Give a 16-bit grey PNG of 256 times the depth, or remove it",
        source.string(), cause);
  };
  if (!bytes.starts_with("\x89PNG") || !png_container(bytes).whole)
    refuse_damaged("it is not a whole PNG file");
  check_claimed_size(bytes, /*jpeg=*/false, source);
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  DepthMap map{};
  int channels = 0;
  const std::unique_ptr<uint16_t, decltype(&stbi_image_free)> values(
      stbi_load_16_from_memory(data, int(bytes.size()), &map.width, &map.height, &channels, 1),
      stbi_image_free);
  if (!values) refuse_damaged(stbi_failure_reason());
  if (channels != 1 || stbi_is_16_bit_from_memory(data, int(bytes.size())) == 0)
    refuse_damaged("it has colours, or only 8 bits");
  map.values.assign(values.get(), values.get() + int64_t{map.width} * map.height);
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
