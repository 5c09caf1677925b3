#include "io/image/decoders.h"

#include <cstdio>  // jpeglib.h needs FILE
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#include <png.h>

#include <cstring>

#include "engine/error.h"
#include "io/image/picture.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot {
namespace {

constexpr std::string_view kExifStart{"Exif\0\0", 6};

// Both libraries report errors through a callback that must not return, so those callbacks throw.
[[noreturn]] void refuse_damaged(const fs::path& source, std::string_view cause) {
  refuse(
      "{}: cannot be decoded: it is cut short, or corrupt ({}). Restore it from a copy, or save it "
      "again as an 8-bit JPEG or PNG",
      source.string(), cause);
}

// A header can claim any size, so it is checked before anything is allocated for it.
void check_size(int64_t width, int64_t height, std::string_view file, int max_pixels_per_bit,
                const fs::path& source) {
  const int64_t pixels = width * height;
  const std::string claim = fmt::format("{}: has {}x{} pixels", source.string(), width, height);
  if (pixels > kMaxPixels) {
    refuse("{}, and a photograph may have {} million. Crop it, or make it smaller", claim,
           kMaxPixels / 1'000'000);
  }
  if (pixels > std::ssize(file) * 8 * max_pixels_per_bit)
    refuse("{}, which {} bytes cannot hold. Restore it from a copy", claim, file.size());
  const double needed = 11.0 * double(pixels);  // 16-bit colour and alpha, and the upright copy
  if (needed > 0x1p26 && needed > double(cpu::available_memory())) {
    refuse("{}, which need {} of memory, more than is free. Crop it, or make it smaller", claim,
           format_bytes(needed));
  }
}

void refuse_jpeg(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  refuse_damaged(*static_cast<const fs::path*>(jpeg->client_data), message.data());
}

// After these warnings libjpeg would make up pixels. The others are about harmless quirks.
void on_jpeg_message(j_common_ptr jpeg, int /*level*/) {
  for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC})
    if (jpeg->err->msg_code == code) refuse_jpeg(jpeg);
}

// Each scan passes over the whole image, so a small file with thousands would take hours.
void limit_jpeg_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > 500)
    refuse_damaged(*static_cast<const fs::path*>(jpeg->client_data), "it has over 500 scans");
}

struct PngReader {
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static void fail(png_structp png, const char* message) {
    refuse_damaged(static_cast<PngReader*>(png_get_error_ptr(png))->source, message);
  }
  // libpng only warns of a fault in the compressed data once it has all the rows.
  static void warn(png_structp png, const char* message) {
    const std::string_view text = message;
    const bool is_only_padding =
        text.ends_with("Extra compressed data") || text.ends_with("Too many IDATs found");
    if (text.starts_with("IDAT") && !is_only_padding) fail(png, message);
  }
  static void read(png_structp png, png_bytep to, size_t count) {
    auto& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    if (count > reader.rest.size()) png_error(png, "the file ends early");
    if (count > reader.allowance) png_error(png, "it has more data than its size accounts for");
    std::memcpy(to, reader.rest.data(), count);
    reader.rest.remove_prefix(count);
    reader.allowance -= count;
    // libpng allocates what a chunk's header claims.
    if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(to) > reader.rest.size())
      png_error(png, "a chunk runs past the end of the file");
  }

  std::string_view rest;
  fs::path source;
  size_t allowance = SIZE_MAX;  // the bytes that may still be read
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, warn);
  png_infop info = png_create_info_struct(png);
};

// Cameras and scanners store 8 or 12 bits in a 16-bit file without scaling them, so its high bytes
// alone would be black. Colour and alpha are judged apart.
void narrow_to_bytes(std::vector<uint8_t>& big_endian, size_t channels) {
  const size_t count = big_endian.size() / 2;
  const auto sample = [&](size_t i) { return big_endian[2 * i] << 8 | big_endian[2 * i + 1]; };
  std::array<int, 2> highest{};
  for (size_t i = 0; i < count; ++i) highest[i % channels == 3] |= sample(i);
  for (size_t i = 0; i < count; ++i) {
    const int bits = highest[i % channels == 3];
    big_endian[i] = uint8_t(sample(i) >> (bits < 1 << 8 ? 0 : bits < 1 << 12 ? 4 : 8));
  }
  big_endian.resize(count);
}

}  // namespace

DecodedImage decode_jpeg(std::string_view file, const fs::path& source) {
  fs::path name = source;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  jpeg_decompress_struct jpeg{};
  jpeg.client_data = &name;
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = refuse_jpeg;
  errors.emit_message = on_jpeg_message;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(
      &jpeg, jpeg_destroy_decompress);
  progress.progress_monitor = limit_jpeg_scans;
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  check_size(jpeg.image_width, jpeg.image_height, file, /*max_pixels_per_bit=*/64, source);

  DecodedImage image{int(jpeg.image_width), int(jpeg.image_height)};
  image.has_huffman_tables = jpeg.dc_huff_tbl_ptrs[0] != nullptr;
  for (auto* marker = jpeg.marker_list; marker && image.exif.empty(); marker = marker->next) {
    const std::string_view body(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (body.starts_with(kExifStart)) image.exif = body;
  }
  const bool cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!cmyk) jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  image.bytes.resize(size_t{3} * image.width * image.height);
  std::vector<uint8_t> inks(size_t{4} * image.width);
  while (jpeg.output_scanline < jpeg.output_height) {
    uint8_t* const rgb = &image.bytes[size_t{3} * image.width * jpeg.output_scanline];
    uint8_t* row = cmyk ? inks.data() : rgb;
    jpeg_read_scanlines(&jpeg, &row, 1);
    // CMYK files store each ink inverted, as Photoshop does, so 255 means none.
    for (int i = 0; cmyk && i < 3 * image.width; ++i)
      rgb[i] = uint8_t((inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255);
  }
  jpeg_finish_decompress(&jpeg);
  return image;
}

DecodedImage decode_png(std::string_view file, const fs::path& source, PixelFormat format) {
  PngReader reader{file, source};
  png_struct* const png = reader.png;
  if (!reader.info) throw std::bad_alloc();
  png_set_read_fn(png, &reader, PngReader::read);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // check_size has a clearer message
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, /*ancil_action=*/PNG_CRC_ERROR_QUIT);
  // Text and colour profiles are skipped, and never inflated.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, reader.info);
  DecodedImage image{int(png_get_image_width(png, reader.info)),
                     int(png_get_image_height(png, reader.info))};
  check_size(image.width, image.height, file, /*max_pixels_per_bit=*/1032, source);

  image.channels = png_get_channels(png, reader.info);
  if (png_get_color_type(png, reader.info) == PNG_COLOR_TYPE_PALETTE) {
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png, reader.info, &colours, &count);
    for (const png_color& c : std::span(colours, count))
      image.palette.push_back({c.red, c.green, c.blue});
  }
  if (format == PixelFormat::none) return image;

  const bool converts = format == PixelFormat::rgb8 || format == PixelFormat::rgba8;
  if (format == PixelFormat::stored) {
    png_set_packing(png);
    png_set_swap(png);
  } else if (format == PixelFormat::grey16) {
    if (png_get_color_type(png, reader.info) != PNG_COLOR_TYPE_GRAY ||
        png_get_bit_depth(png, reader.info) != 16) {
      refuse(
          "{}: is not a depth map: it has colours, or only 8 bits. Give a 16-bit grey PNG of 256 "
          "times the depth, or remove it",
          source.string());
    }
    png_set_swap(png);
  } else {
    png_set_expand(png);
    png_set_gray_to_rgb(png);
    if (format == PixelFormat::rgb8) png_set_strip_alpha(png);
    if (format == PixelFormat::rgba8) png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
  }
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  const size_t row_bytes = png_get_rowbytes(png, reader.info);
  image.bytes.resize(row_bytes * image.height);
  for (int64_t row = 0; row < int64_t{passes} * image.height; ++row) {
    // After the last row libpng inflates all that follows, which could take hours.
    reader.allowance = 2 * row_bytes + (size_t{1} << 18);
    png_read_row(png, &image.bytes[row % image.height * row_bytes], nullptr);
  }
  reader.allowance = SIZE_MAX;
  png_read_end(png, reader.info);
  if (converts && png_get_bit_depth(png, reader.info) == 16)
    narrow_to_bytes(image.bytes, png_get_channels(png, reader.info));

  png_uint_32 length = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, reader.info, &length, &exif) != 0)
    image.exif = std::string(kExifStart).append(exif, exif + length);
  return image;
}

void write_grey_png(const fs::path& path, int width, int height, bool is_wide, const void* pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = is_wide ? PNG_FORMAT_LINEAR_Y : PNG_FORMAT_GRAY;
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels, 0, nullptr) == 0)
    throw std::runtime_error(
        fmt::format("cannot write {}: {}", path.filename().string(), image.message));
}

}  // namespace ingot
