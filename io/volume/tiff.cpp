// TIFF pictures and stacks, with their samples as they are stored, as tifffile gives them.
#include <tiffio.h>

#include <regex>

#include "engine/error.h"
#include "io/documents.h"
#include "io/text.h"
#include "io/volume/volume_formats.h"

namespace ingot::formats {
namespace {

// No compression is better than this, so a header that claims more is damaged.
constexpr double kBestRatio = 1 << 16;

class TiffFile {
 public:
  TiffFile(const fs::path& path, const char* mode) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_ = TIFFOpenExt(path.c_str(), mode, options.get());
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() {
    if (tiff_) TIFFClose(tiff_);
  }

  TIFF* get() const { return tiff_; }
  const std::string& error() const { return error_; }
  template <class T>
  T field(ttag_t tag, T value = {}) const {
    TIFFGetField(tiff_, tag, &value);
    return value;
  }
  void require_intact(bool succeeded = true) const {
    if (succeeded && error_.empty()) return;
    refuse("is cut short or damaged{}. Copy or save it again",
           error_.empty() ? "" : " (" + error_ + ")");
  }

 private:
  static int on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                      va_list arguments) {
    std::array<char, 200> text{};
    std::string& error = static_cast<TiffFile*>(self)->error_;
    if (error.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0)
      error = text.data();
    return 1;
  }
  // After a warning libjpeg makes up pixels. The others are about harmless quirks.
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments) {
    return module && module == std::string_view("JPEGLib")
               ? on_error(tiff, self, module, format, arguments)
               : 1;
  }

  std::string error_;
  TIFF* tiff_ = nullptr;
};

struct TiffPage {
  explicit TiffPage(const TiffFile& file)
      : width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        samples(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        format(file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)) {}
  bool operator==(const TiffPage&) const = default;

  Scalar scalar() const {
    if (bits == 1) return Scalar::u8;
    const bool is_whole = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_INT;
    for (int size = 0; size < 4; ++size) {
      if (bits == 8 << size && is_whole) return Scalar(2 * size + int(format == SAMPLEFORMAT_INT));
    }
    if (format == SAMPLEFORMAT_IEEEFP && (bits == 32 || bits == 64))
      return bits == 32 ? Scalar::f32 : Scalar::f64;
    refuse("has samples of {} bits, of a kind that is not read. Save it with 8, 16 or 32", bits);
  }

  int64_t width, height;
  int samples, bits, format;
};

// Returns where each page is described, without thumbnails and the lower levels of a pyramid.
std::vector<uint64_t> full_size_pages(const TiffFile& file) {
  std::vector<uint64_t> offsets;
  std::optional<TiffPage> first;
  for (bool more = true; more; more = TIFFReadDirectory(file.get()) == 1) {
    if ((file.field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) continue;
    if (!first) first.emplace(file);
    if (TiffPage(file) != first)
      refuse("its page {} has another size or type than its first. Save the wanted ones alone",
             offsets.size() + 1);
    offsets.push_back(TIFFCurrentDirOffset(file.get()));
  }
  file.require_intact(!offsets.empty());
  return offsets;
}

// What the pages stand for. Without a description by ImageJ or in OME's XML, they are slices.
struct PageOrder {
  PageOrder(const std::string& description, int64_t pages, int samples) {
    const auto number = [&](const std::string& key) {
      size_t at = description.find(key);
      while (at != std::string::npos &&
             std::string_view(description).substr(0, at).ends_with("Physical"))
        at = description.find(key, at + 1);  // OME's PhysicalSizeZ is a spacing
      return at == std::string::npos ? 1 : std::strtod(&description[at + key.size()], nullptr);
    };
    double count = double(pages), depth = 1, frames = 1, colours = 1;
    if (description.starts_with("ImageJ=")) {
      colours = number("\nchannels="), depth = number("\nslices="), frames = number("\nframes=");
      count = std::max(number("\nimages="), count);
    } else if (description.find("<OME") != std::string::npos) {
      colours = number("SizeC=\"") / samples, depth = number("SizeZ=\""),
      frames = number("SizeT=\"");
      count = colours * depth * frames;
      const size_t order = description.find("DimensionOrder=\"");
      channels_first =
          description.find('C', order) > description.find(depth > 1 ? 'Z' : 'T', order);
    }
    static const std::regex four_axes(
        R"(\{"shape": \[(?:1, )*(\d+), \d+, \d+, (\d+)[\],])");  // by tifffile
    std::smatch found;
    const std::string start = description.substr(0, 100);
    if ((depth > 1 && frames > 1) || (samples == 1 && std::regex_search(start, found, four_axes) &&
                                      found[1] != "1" && found[2] != "1"))
      refuse("has time points or another axis beside its slices. Save each stack as a file");
    if (count != double(pages) || !(colours >= 1 && colours <= count) ||
        pages % int64_t(colours) != 0)
      refuse(
          "its description does not fit its {} pages. Save it again as a plain stack, or as "
          "BigTIFF",
          pages);
    channels = int64_t(colours);
    slices = pages / channels;
  }

  int64_t channel_of(int64_t page) const {
    return channels_first ? page / slices : page % channels;
  }
  int64_t slice_of(int64_t page) const { return channels_first ? page % slices : page / channels; }

  int64_t channels, slices;
  bool channels_first = false;
};

// nnU-Net keeps the spacing of NAME_0000.tif and of NAME.tif in NAME.json.
void read_spacing(const fs::path& path, VolumeHeader& header) {
  static const std::regex channel_number(R"(_\d{4}$)");
  const std::string stem = path.stem();
  const std::string case_name = std::regex_replace(stem, channel_number, "");
  // Listing the folder to ignore letter case would make a data set's start quadratic.
  for (const std::string& name :
       {stem + ".json", stem + ".JSON", case_name + ".json", case_name + ".JSON"}) {
    const fs::path file = fs::absolute(path).parent_path() / name;
    const Json tree = fs::is_regular_file(file) ? read_document(file) : Json();
    const Json* spacing = find_member(tree, "spacing");
    if (!spacing) continue;
    if (!spacing->is_array() || spacing->size() > 3 || std::ssize(*spacing) < header.rank ||
        !std::ranges::all_of(*spacing, &Json::is_number))
      refuse(R"({} must give its spacing as z, y and x, as in {{"spacing": [2, 0.5, 0.5]}})",
             file.filename().string());
    for (int a = 1; a <= header.rank; ++a)
      header.geometry.spacing[3 - a] = (*spacing)[spacing->size() - a];
    header.has_spacing = true;
    header.companions = {file};
    return;
  }
}

// Decodes the current page. Its sample s goes to planes[s * channel_stride].
void read_page(const TiffFile& file, const TiffPage& page, float* planes, int64_t channel_stride,
               double max_bytes) {
  TIFF* const tiff = file.get();
  const auto colours = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (colours == PHOTOMETRIC_YCBCR &&
      file.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  } else if (colours > PHOTOMETRIC_MASK) {
    refuse("is neither grey nor RGB. Save it as one of those");
  }
  // A strip is read as a tile that is as wide as the page.
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int64_t width = is_tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t height =
      is_tiled
          ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
          : std::min<int64_t>(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page.height);
  const int interleaved =
      file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : page.samples;
  file.require_intact(width > 0 && height > 0 &&
                      double(width) * double(height) * interleaved * page.bits / 8 <= max_bytes);
  const int64_t row_bytes = ceil_div<int64_t>(width * interleaved * page.bits, 8);
  std::vector<std::byte> tile(row_bytes * height);
  const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  const Scalar scalar = page.scalar();

  const Index3 tiles{page.samples / interleaved, int(ceil_div(page.height, height)),
                     int(ceil_div(page.width, width))};
  for (int64_t index = 0; index < volume(tiles); ++index) {
    const auto [plane, down, across] = unflatten(index, tiles);
    const int64_t rows = std::min(height, page.height - down * height);
    const int64_t columns = std::min(width, page.width - across * width);
    file.require_intact(read(tiff, uint32_t(index), tile.data(), std::ssize(tile)) >=
                        rows * row_bytes);
    for (int64_t line = 0; line < rows * interleaved; ++line) {
      const int64_t row = line / interleaved, sample = line % interleaved;
      const std::byte* const from = &tile[row * row_bytes];
      const std::span to(planes + (plane + sample) * channel_stride +
                             (down * height + row) * page.width + across * width,
                         columns);
      if (page.bits > 1) {
        to_floats(from + sample * size_of(scalar), scalar, interleaved, to);
        continue;
      }
      for (int64_t x = 0, bit = sample; x < columns; ++x, bit += interleaved)
        to[x] = float(int(from[bit / 8]) >> (7 - bit % 8) & 1);
    }
  }
}

}  // namespace

bool is_tiff(std::string_view start) {
  using namespace std::string_view_literals;
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
                            start.substr(0, 4)) > 0;
}

Volume read_tiff(const fs::path& path, Extent extent) {
  const TiffFile file(path, "rm");
  file.require_intact(file.get() != nullptr);
  const std::string description = file.field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const std::vector<uint64_t> offsets = full_size_pages(file);
  const auto open_page = [&](uint64_t offset) {
    file.require_intact(TIFFSetSubDirectory(file.get(), offset) == 1);
  };
  open_page(offsets[0]);
  const TiffPage page(file);
  const PageOrder order(description, std::ssize(offsets), page.samples);

  Volume result{{.geometry = {}, .is_picture = true, .has_spacing = false}};
  const std::array dimensions{page.width, page.height, order.slices};
  set_dimensions(result, std::span(dimensions).first(order.slices > 1 ? 3 : 2),
                 order.channels * page.samples);
  read_spacing(path, result.header);
  if (extent == Extent::header) return result;

  const int64_t voxels = volume(result.geometry().size);
  file.require_intact(double(voxels) * result.channels * page.bits / 8 <=
                      kBestRatio * double(fs::file_size(path)));
  result.voxels.resize(voxels * result.channels);
  // A tile may reach past its page, but only a damaged header makes it far larger.
  const double max_tile_bytes =
      0x1p26 + 4 * double(page.width * page.height) * page.samples * page.bits / 8;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    open_page(offsets[i]);
    const int64_t first =
        order.channel_of(i) * page.samples * voxels + order.slice_of(i) * page.width * page.height;
    read_page(file, page, &result.voxels[first], voxels, max_tile_bytes);
  }
  return result;
}

void write_tiff(const fs::path& path, const Index3& size, Scalar scalar, const void* voxels) {
  const size_t page_bytes = size_of(scalar) * size[1] * size[2];
  const TiffFile file(path, page_bytes * size[0] > INT32_MAX ? "w8" : "w");
  TIFF* const tiff = file.get();
  bool succeeded = tiff != nullptr;
  for (int slice = 0; slice < size[0] && succeeded; ++slice) {
    for (const auto& [tag, value] : std::initializer_list<std::pair<ttag_t, int>>{
             {TIFFTAG_IMAGEWIDTH, size[2]},
             {TIFFTAG_IMAGELENGTH, size[1]},
             {TIFFTAG_ROWSPERSTRIP, size[1]},
             {TIFFTAG_BITSPERSAMPLE, int(8 * size_of(scalar))},
             {TIFFTAG_SAMPLEFORMAT,
              scalar == Scalar::f32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT},
             {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK},
             {TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE}})
      TIFFSetField(tiff, tag, value);
    const auto* const first = static_cast<const std::byte*>(voxels) + slice * page_bytes;
    std::vector<std::byte> page(first, first + page_bytes);  // libtiff may modify it
    succeeded = TIFFWriteEncodedStrip(tiff, 0, page.data(), std::ssize(page)) >= 0 &&
                TIFFWriteDirectory(tiff) == 1;
  }
  if (!succeeded)
    throw std::runtime_error(
        fmt::format("cannot write {}: {}", path.filename().string(), file.error()));
}

}  // namespace ingot::formats
