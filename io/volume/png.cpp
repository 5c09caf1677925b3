// A PNG picture as a volume of one slice, with its samples as they are stored.
#include "engine/error.h"
#include "io/image/decoders.h"
#include "io/volume/volume_formats.h"

namespace ingot::formats {

Volume read_png(const fs::path& path, Extent extent) {
  const DecodedImage image =
      decode_png(read_file(path, size_t{4} << 30), "its picture",
                 extent == Extent::header ? PixelFormat::none : PixelFormat::stored);
  Volume result{
      {.geometry = {}, .is_picture = true, .has_spacing = false, .palette = image.palette}};
  set_dimensions(result, std::array<int64_t, 2>{image.width, image.height}, image.channels);
  if (extent == Extent::header) return result;

  const int64_t pixels = volume(result.geometry().size);
  const Scalar scalar =
      std::ssize(image.bytes) > pixels * image.channels ? Scalar::u16 : Scalar::u8;
  result.voxels.resize(pixels * image.channels);
  for (int channel = 0; channel < image.channels; ++channel) {
    to_floats(std::as_bytes(std::span(image.bytes)).data() + channel * size_of(scalar), scalar,
              image.channels, std::span(result.voxels).subspan(channel * pixels, pixels));
  }
  if (!image.palette.empty() && std::ranges::max(result.voxels) >= float(image.palette.size()))
    refuse("has pixels that its palette lacks. Save it again");
  return result;
}

void write_png(const fs::path& path, const Index3& size, Scalar scalar, const void* pixels) {
  require(scalar == Scalar::u8 || scalar == Scalar::u16, "a PNG holds only whole numbers");
  write_grey_png(path, size[2], size[1], scalar == Scalar::u16, pixels);
}

}  // namespace ingot::formats
