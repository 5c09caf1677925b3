#include "io/image/photograph.h"

#include "io/documents.h"
#include "io/image/decoders.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

TEST(Photographs, EveryExifOrientationIsMadeUpright) {
  // Where the stored picture's top left and top right corners belong, from EXIF's table.
  using Corner = std::pair<int, int>;
  const std::map<int, std::pair<Corner, Corner>> corners{
      {1, {{0, 0}, {23, 0}}},   {2, {{23, 0}, {0, 0}}}, {3, {{23, 15}, {0, 15}}},
      {4, {{0, 15}, {23, 15}}}, {5, {{0, 0}, {0, 23}}}, {6, {{15, 0}, {15, 23}}},
      {7, {{15, 23}, {15, 0}}}, {8, {{0, 23}, {0, 0}}}};
  Picture stored{24, 16, std::vector<Colour>(size_t{24} * 16)};
  for (int i = 0; i < 24 * 8; ++i)
    stored.pixels[i] = {uint8_t(i % 24 < 8 ? 255 : 0), uint8_t(i % 24 >= 16 ? 255 : 0), 0};
  for (const auto& [orientation, places] : corners) {
    for (const std::string& bytes : {jpeg_of(stored, orientation), png_of(stored, orientation)}) {
      const Photograph photo = decode_photograph(bytes, "x");
      const auto at = [&](const Corner& c) {
        return photo.picture.pixels.at(c.second * photo.picture.width + c.first);
      };
      EXPECT_EQ(photo.picture.width, orientation > 4 ? 16 : 24);
      EXPECT_GT(at(places.first)[0], 240) << orientation;
      EXPECT_GT(at(places.second)[1], 240) << orientation;
      const kernels::Point2 moved = photo.from_stored({23, 0});
      EXPECT_EQ(Corner(moved.x, moved.y), places.second);
      EXPECT_EQ(photo.was_mirrored(),
                orientation == 2 || orientation == 4 || orientation == 5 || orientation == 7);
    }
  }
}

TEST(Photographs, WhatIsCutShortOrIsNoPhotographIsRefused) {
  const Picture picture = DrawnFace(0).picture;
  for (const std::string& bytes : {jpeg_of(picture, 6), png_of(picture, 6)}) {
    for (size_t size = 0; size < bytes.size() - 4; size += 7)
      EXPECT_THAT(refusal([&] { decode_photograph(bytes.substr(0, size), "a.jpg"); }),
                  testing::StartsWith("a.jpg: "))
          << size;
    EXPECT_EQ(decode_photograph(bytes + "a video that a phone appended", "a.jpg").picture.width,
              48);
  }
  EXPECT_THAT(refusal([] { decode_photograph("<html>", "a.jpg"); }),
              mentions({"not a JPEG or PNG"}));
  std::string huge = jpeg_of(picture);
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\x60\x60\x60\x60");
  EXPECT_THAT(refusal([&] { decode_photograph(huge, "a.jpg"); }), mentions({"24672x24672"}));
}

TEST(Photographs, HuffmanTablesThatAreUndefinedOrTooLongAreRefused) {
  const std::string jpeg = jpeg_of(DrawnFace(0).picture);
  const size_t tables = jpeg.find("\xFF\xC4");
  const size_t scan = jpeg.find("\xFF\xDA");
  const std::string too_long = "\xFF\xC4\x10\x03\x01" + std::string(0x1000, '\xFF');
  for (const std::string& bytes :
       {std::string(jpeg).replace(scan + 6, 1, "\x03"), std::string(jpeg).insert(scan, too_long),
        std::string(jpeg).insert(jpeg.size() - 2, too_long)})
    EXPECT_THAT(refusal([&] { decode_photograph(bytes, "a.jpg"); }), mentions({"or corrupt"}));
  // A frame of Motion JPEG has no tables, and means the standard ones.
  const std::string frame = std::string(jpeg).erase(tables, scan - tables);
  const Picture whole = decode_photograph(jpeg, "a").picture;
  EXPECT_EQ(decode_photograph(frame, "a").picture.pixels, whole.pixels);
  EXPECT_EQ(decode_on_white(frame, "a", JpegDecoder::stb).pixels, whole.pixels);
  EXPECT_FALSE(decode_jpeg(frame, "a").has_huffman_tables);
  EXPECT_TRUE(decode_jpeg(jpeg, "a").has_huffman_tables);
}

TEST(Photographs, MissingOrAlteredPixelsAreRefused) {
  std::string jpeg = jpeg_of(DrawnFace(0).picture);
  jpeg.erase(jpeg.size() - 102, 100);  // the end marker stays
  std::string png = to_png(DrawnFace(0).picture);
  png[png.size() / 2] ^= 1;
  for (const std::string& bytes : {jpeg, png})
    EXPECT_THAT(refusal([&] { decode_photograph(bytes, "a"); }), mentions({"or corrupt"}));
}

// One row of two grey pixels, whose bytes are stored without compression.
std::string grey_png(char bits, const std::string& pixels) {
  using namespace std::string_literals;
  const std::string row = '\0' + pixels;
  uint32_t low = 1, high = 0;  // Adler-32
  for (const unsigned char byte : row) high = (high + (low += byte)) % 65521;
  const std::string zlib = "\x78\x01\x01"s + char(row.size()) + '\0' + char(~row.size()) + '\xFF' +
                           row +
                           std::string{char(high >> 8), char(high), char(low >> 8), char(low)};
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", "\0\0\0\2\0\0\0\1"s + bits + "\0\0\0\0"s) +
         png_chunk("IDAT", zlib) + png_chunk("IEND", "");
}

TEST(Photographs, SixteenBitsAreScaledByThoseInUse) {
  using namespace std::string_literals;
  for (const std::string& pixels :
       {"\xFF\xFF\x40\x00"s, "\x0F\xFF\x04\x00"s, "\x00\xFF\x00\x40"s}) {
    EXPECT_THAT(decode_photograph(grey_png(16, pixels), "a").picture.pixels,
                testing::ElementsAre(Colour{255, 255, 255}, Colour{64, 64, 64}));
  }
}

TEST(Photographs, APngThatInflatesPastItsSizeOrHasAnyWrongChecksumIsRefused) {
  EXPECT_EQ(decode_photograph(grey_png(8, "AB"), "a").picture.pixels[1][0], 'B');
  std::string turned = png_of(DrawnFace(0).picture, 6);
  turned[turned.find("eXIf") + 6] ^= 1;
  for (const std::string& bytes : {grey_png(8, "AB and more"), turned})
    EXPECT_THAT(refusal([&] { decode_photograph(bytes, "a"); }), mentions({"or corrupt"}));
}

TEST(Photographs, APngChunkThatClaimsMoreThanTheFileIsRefusedBeforeAllocating) {
  std::string bytes = png_of(DrawnFace(0).picture, 6);
  bytes[bytes.find("eXIf") - 4] = 0x60;
  EXPECT_THAT(refusal([&] { decode_photograph(bytes, "a"); }), mentions({"past the end"}));
}

TEST(Photographs, EveryEncodingGivesPillowsPixels) {
  for (const std::string name : {"subsampled.jpg", "progressive.jpg", "grey.jpg", "cmyk.jpg",
                                 "palette.png", "bits.png", "grey_alpha.png"}) {
    const fs::path folder = test_files() / "photographs";
    const std::vector<Colour> pixels = read_photograph(folder / name).picture.pixels;
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(pixels.data()), 3 * pixels.size()),
              contents_of(folder / (name + ".rgb")))
        << name;
  }
}

TEST(Photographs, RealOnesAreReadAsPillowReadsThem) {
  INGOT_REAL_DATA_OR_SKIP(data);
  const auto mean = [](const Picture& picture, int rows) {
    double sum = 0;
    for (int i = 0; i < rows * picture.width; ++i)
      sum += picture.pixels[i][0] + picture.pixels[i][1] + picture.pixels[i][2];
    return sum / (3.0 * rows * picture.width);
  };
  const Json expected = read_document(data / "formats/expected.json").at("files");
  for (const auto& [name, facts] : expected.items()) {
    if (!is_photograph(name)) continue;
    const Picture picture = read_photograph(data / "formats" / name).picture;
    const Json& pillow = facts.at("PIL");
    EXPECT_EQ(picture.pixels.size(),
              pillow.at("shape")[0].get<size_t>() * pillow.at("shape")[1].get<size_t>())
        << name;
    if (pillow.at("mode") == "RGB" || pillow.at("mode") == "L") {
      EXPECT_NEAR(mean(picture, picture.height), pillow.at("mean"), 0.5) << name;
    }
  }
  const double top = mean(read_photograph(data / "formats/hopper.jpg").picture, 40);
  for (const char* name : {"hopper_orientation_3.jpg", "hopper_orientation_6.jpg"})
    EXPECT_NEAR(mean(read_photograph(data / "formats" / name).picture, 40), top, 2) << name;
}

}  // namespace
}  // namespace ingot::test
