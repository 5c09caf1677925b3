#include "io/volume/volume.h"

#include <numeric>

#include "io/documents.h"
#include "io/volume/gzip_file.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

// Offsets in a NIfTI-1 header.
constexpr size_t kDim = 40, kDatatype = 70, kPixdimX = 80, kSlope = 112, kUnits = 123,
                 kQformCode = 252, kSformCode = 254, kSrowX = 280;

constexpr Geometry kOblique{
    {3, 4, 5}, {2.5, 0.75, 0.5}, {10, -20, 30}, {Vector3{0.6, 0, -0.8}, {0, -1, 0}, {0.8, 0, 0.6}}};

std::vector<float> ramp(const Geometry& geometry) {
  std::vector<float> values(volume(geometry.size));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(float(i)) * 1000;
  return values;
}

template <class T>
std::string patched(std::string bytes, size_t offset, const T& value) {
  return bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

class Volumes : public testing::Test {
 protected:
  std::string bytes_as(const std::string& ending, const Geometry& geometry = kOblique) {
    const fs::path path = folder_ / fmt::format("sample{}{}", count_++, ending);
    write_image(path, {geometry}, ramp(geometry));
    return contents_of(path);
  }
  Volume read(const std::string& name, const std::string& bytes) const {
    return read_volume(folder_.write(name, bytes));
  }

  Scratch folder_;
  int count_ = 0;
};

TEST_F(Volumes, EveryFormatKeepsVoxelsAndGeometry) {
  for (const std::string ending :
       {".nii", ".nii.gz", ".NII.GZ", ".hdr", ".nrrd", ".nhdr", ".mha", ".MHA", ".mhd"}) {
    SCOPED_TRACE(ending);
    const Scratch folder;
    write_image(folder / ("scan ü.1" + ending), {kOblique}, ramp(kOblique));
    const Volume image = read_volume(folder / ("scan ü.1" + ending));
    EXPECT_EQ(image.voxels, ramp(kOblique));
    EXPECT_EQ(image.geometry().size, kOblique.size);
    EXPECT_LT(displacement(image.geometry(), kOblique), 1e-4);

    for (const uint16_t highest : {255, 256}) {
      const fs::path path = folder / fmt::format("mask{}{}", highest, ending);
      write_mask(path, image.header, std::vector<uint16_t>(60, highest));
      EXPECT_THAT(read_volume(path).voxels, testing::Each(highest));
      EXPECT_LT(displacement(read_volume(path).geometry(), image.geometry()), 1e-6);
    }
  }
}

TEST_F(Volumes, ContentsDecideTheFormat) {
  for (const auto& [real, named] : {std::pair{".nii", ".nii.gz"},
                                    {".nii.gz", ".nii"},
                                    {".nrrd", ".nii.gz"},
                                    {".mha", ".nrrd"}}) {
    EXPECT_EQ(read(std::string("misnamed") + named, bytes_as(real)).voxels, ramp(kOblique)) << real;
  }
}

TEST_F(Volumes, ASiblingWithAnotherEndingIsNeverRead) {
  folder_.write("scan.nii", patched(bytes_as(".nii"), kSlope, 2.F));
  EXPECT_EQ(read("scan.nii.gz", bytes_as(".nii.gz")).voxels, ramp(kOblique));
}

TEST_F(Volumes, ATruncatedFileIsRefusedWhereverItEnds) {
  for (const std::string ending : {".nii", ".nii.gz", ".nrrd", ".mha"}) {
    const std::string whole = bytes_as(ending, {{8, 9, 10}});
    for (size_t kept = 0; kept < whole.size() - 20; kept += 97) {
      ASSERT_THAT(refusal([&] { read("cut" + ending, whole.substr(0, kept)); }),
                  mentions({"cut" + ending}))
          << kept << " of " << whole.size();
    }
  }
  const std::string header =
      "ObjectType = Image\nNDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = "
      "LOCAL\n";
  EXPECT_EQ(read("plain.mha", header + "12345678").voxels.back(), '8');
  EXPECT_THAT(refusal([&] { read("plain.mha", header + "12345"); }), mentions({"plain.mha"}));
  EXPECT_THAT(refusal([&] { read("plain.mha", header + "1122334455667788"); }),
              mentions({"ElementType"}));
}

TEST_F(Volumes, AFlippedBitInCompressedDataIsRefused) {
  for (const std::string ending : {".nii.gz", ".nrrd", ".mha"}) {
    std::string bytes = bytes_as(ending, {{8, 9, 10}});
    bytes[bytes.size() - 500] ^= 4;
    EXPECT_THAT(refusal([&] { read("flipped" + ending, bytes); }), mentions({"flipped" + ending}));
  }
}

TEST_F(Volumes, NanAroundAScanIsOutsideItAndAnyOtherIsRefused) {
  const auto with_nan = [&](const std::vector<int>& places) {
    std::string bytes = bytes_as(".nii");
    for (const int place : places) bytes = patched(bytes, 352 + 4 * place, NAN);
    return bytes;
  };
  std::vector<float> expected = ramp(kOblique);
  expected[25] = expected[26] = 0;  // the first is on the border, and the second beside it
  EXPECT_EQ(read("resliced.nii", with_nan({25, 26})).voxels, expected);
  EXPECT_THAT(refusal([&] { read("holes.nii", patched(with_nan({26}), 360, INFINITY)); }),
              mentions({"holes.nii", "2 of its voxels are NaN", "Replace"}));
  std::vector<int> all(60);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_THAT(refusal([&] { read("failed.nii", with_nan(all)); }), mentions({"60 of its voxels"}));
}

TEST_F(Volumes, AHeaderFindsItsCompressedVoxels) {
  write_image(folder_ / "both.hdr.gz", {kOblique}, ramp(kOblique));
  EXPECT_EQ(read_volume(folder_ / "both.hdr.gz").voxels, ramp(kOblique));
  write_image(folder_ / "a.hdr", {kOblique}, ramp(kOblique));
  fs::remove(folder_ / "a.img");
  fs::copy(folder_ / "both.img.gz", folder_ / "a.img.gz");
  EXPECT_EQ(read_volume(folder_ / "a.hdr").voxels, ramp(kOblique));
}

TEST_F(Volumes, AbsurdHeadersAreRefusedBeforeAllocating) {
  const std::string good = bytes_as(".nii");
  const auto sized = [&](const std::array<int16_t, 6>& dim) {
    return refusal([&] { read("a.nii", patched(good, kDim, dim)); });
  };
  EXPECT_THAT(sized({3, 30000, 30000, 30000}), mentions({"30000x30000x30000", "limits"}));
  EXPECT_THAT(sized({3, 1000, 1000, 100}), mentions({"cut short"}));
  EXPECT_THAT(sized({3, 5, 0, 3}), mentions({"5x0x3"}));
  EXPECT_THAT(sized({5, 5, 1, 3, 2, 2}), mentions({"5x1x3x2x2"}));
  EXPECT_THAT(sized({99}), mentions({"damaged"}));
  EXPECT_THAT(refusal([&] { read("a.nii", patched(good, kDatatype, int16_t{128})); }),
              mentions({"RGB24"}));
  EXPECT_THAT(refusal([&] {
                read("a.nrrd",
                     "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: "
                     "little\nencoding: raw\n\n");
              }),
              mentions({"limits"}));
}

TEST_F(Volumes, ScalingUnitsAndAFourthAxisApply) {
  std::string bytes = patched(bytes_as(".nii"), kSlope, std::array{2.F, -1.F});
  bytes = patched(patched(bytes, kUnits, char{1}), kDim,
                  std::array<int16_t, 5>{4, 5, 2, 3, 2});  // metres
  const Volume image = read("scaled.nii", bytes);
  EXPECT_EQ(image.channels, 2);
  EXPECT_FLOAT_EQ(image.channel(1)[0], 2 * ramp(kOblique)[30] - 1);
  EXPECT_EQ(image.geometry().spacing, (Vector3{2500, 750, 500}));
}

TEST_F(Volumes, TheTransformIsChosenAsItkDoes) {
  const std::string moved = patched(bytes_as(".nii"), kSrowX + 12, 7.F);  // the sform's origin
  const auto origin = [&](int16_t qform, int16_t sform) {
    return read("codes.nii", patched(patched(moved, kQformCode, qform), kSformCode, sform))
        .geometry()
        .origin[0];
  };
  EXPECT_EQ(origin(1, 1), -7);
  EXPECT_EQ(origin(0, 2), -7);
  EXPECT_EQ(origin(1, 2), 10);
  EXPECT_EQ(origin(1, 0), 10);
  EXPECT_EQ(origin(0, 0), 0);
  EXPECT_GT(read("tilted.nii", patched(moved, kSrowX + 4, 0.2F)).geometry().skew_degrees(), 5);
}

// The expected values are SimpleITK 2.6's.
TEST_F(Volumes, TheSpacingIsPixdimsWhateverTheSformsScale) {
  const auto with_pixdim = [&](const Geometry& sform) {
    const std::string bytes = patched(bytes_as(".nii", sform), kQformCode, int16_t{0});
    return read("scaled.nii", patched(bytes, kPixdimX, std::array{1.25F, 1.5F, 10.F})).header;
  };
  const VolumeHeader unit = with_pixdim({{3, 4, 5}});
  EXPECT_EQ(unit.geometry.spacing, (Vector3{10, 1.5, 1.25}));
  EXPECT_FALSE(unit.disputed_spacing);
  const VolumeHeader other = with_pixdim({{3, 4, 5}, {4, 3, 2}});
  EXPECT_EQ(other.geometry.spacing, (Vector3{10, 1.5, 1.25}));
  EXPECT_EQ(other.disputed_spacing, (Vector3{4, 3, 2}));
}

TEST_F(Volumes, AnNrrdLiesWhereItsSpaceSays) {
  for (const auto& [space, x, y] : {std::tuple{"left-anterior-superior", 1, -1},
                                    {"LAS", 1, -1},
                                    {"right-anterior-superior", -1, -1},
                                    {"left-posterior-superior", 1, 1}}) {
    const Geometry found =
        read("space.nrrd",
             fmt::format("NRRD0004\ntype: uchar\ndimension: 3\nspace: {}\nsizes: 2 2 2\n"
                         "space directions: (0,3,0) (-2,0,0) (0,0,4)\n"
                         "space origin: (5,6,7)\nencoding: raw\n\n12345678",
                         space))
            .geometry();
    EXPECT_EQ(found.to_world({1, 1, 1}), (Vector3{3.0 * x, 9.0 * y, 11})) << space;
    EXPECT_EQ(found.origin, (Vector3{5.0 * x, 6.0 * y, 7})) << space;
  }
}

TEST_F(Volumes, AGzipChecksumIsReachedHoweverMuchFollowsTheVoxels) {
  const std::string nifti = bytes_as(".nii");
  const std::string more(size_t{3} << 20, 'x');
  const auto gzipped = [&](std::string_view contents, bool damaged) {
    write_gzip(folder_ / "stream", true, std::array<std::string_view, 2>{contents, more});
    std::string bytes = contents_of(folder_ / "stream");
    bytes[bytes.size() - 8] ^= char(damaged);
    return bytes;
  };
  const std::string nrrd = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: gzip\n";
  for (const bool damaged : {false, true}) {
    folder_.write("part1.gz", gzipped("1234", damaged));
    folder_.write("part2.gz", gzipped("5678", false));
    folder_.write("skipped.gz", "a line\n" + gzipped("12345678", damaged));
    for (const std::string& bytes :
         {gzipped(nifti, damaged), nrrd + "\n" + gzipped("12345678", damaged),
          nrrd + "line skip: 1\ndata file: skipped.gz\n", nrrd + "data file: part%d.gz 1 2 1\n",
          nrrd + "data file: LIST\npart1.gz\npart2.gz\n"}) {
      EXPECT_THAT(refusal([&] { read("scan", bytes); }),
                  mentions({damaged ? "damaged" : "nothing"}))
          << bytes.substr(0, 99);
    }
  }
}

TEST_F(Volumes, AMaskKeepsBothTransformsAndNotTheScaling) {
  const std::string source = patched(
      patched(patched(bytes_as(".nii"), kSrowX + 12, 7.F), kSformCode, int16_t{4}), kSlope, 3.F);
  write_mask(folder_ / "mask.nii", read("source.nii", source).header, std::vector<uint16_t>(60, 2));
  EXPECT_EQ(contents_of(folder_ / "mask.nii").substr(kQformCode, 76),
            source.substr(kQformCode, 76));
  EXPECT_THAT(read_volume(folder_ / "mask.nii").voxels, testing::Each(2));
}

TEST_F(Volumes, AMaskReplacesNoFileUnasked) {
  folder_.write("mask.img", "mine");
  EXPECT_THAT(refusal([&] {
                write_mask(folder_ / "mask.hdr", {kOblique}, std::vector<uint16_t>(60), true);
              }),
              mentions({"mask.img", "exists already"}));
  EXPECT_EQ(contents_of(folder_ / "mask.img"), "mine");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
}

void expect_as_recorded(const Volume& image, const Json& recorded) {
  // nibabel's figures leave NaN out, and SimpleITK reads it as 0.
  const bool by_nibabel =
      recorded.contains("nibabel") && recorded["nibabel"].value("nan_count", 0) == 0;
  const Json& values = recorded.at(by_nibabel ? "nibabel" : "SimpleITK");
  const double mean =
      std::accumulate(image.voxels.begin(), image.voxels.end(), 0.0) / double(image.voxels.size());
  EXPECT_NEAR(mean, values.at("mean").get<double>(), 1e-6 * std::abs(mean));
  EXPECT_FLOAT_EQ(std::ranges::max(image.voxels), values.at("max").get<float>());
  const Json& itk = recorded.at("SimpleITK");
  for (int axis = 0; axis < image.header.rank; ++axis) {
    EXPECT_EQ(image.geometry().size[2 - axis], values.at("shape").at(axis));
    EXPECT_NEAR(image.geometry().spacing[2 - axis], values.at("spacing").at(axis).get<double>(),
                1e-3);
    if (itk.contains("error")) continue;
    EXPECT_NEAR(image.geometry().origin[axis], itk.at("origin_lps").at(axis).get<double>(), 1e-4);
    for (int world = 0; world < image.header.rank; ++world) {
      EXPECT_NEAR(image.geometry().axes[2 - axis][world],
                  itk.at("direction_lps").at(world * itk.at("shape").size() + axis).get<double>(),
                  1e-5);
    }
  }
}

TEST_F(Volumes, RealFilesReadAsNibabelAndSimpleItkDo) {
  INGOT_REAL_DATA_OR_SKIP(data);
  const std::map<std::string, std::string> refused{{"BallBinary30x30x30_bz2.nrrd", "bzip2"}};
  const Json expected = read_document(data / "formats/expected.json");
  for (const auto& [name, recorded] : expected.at("files").items()) {
    if (!recorded.contains("SimpleITK")) continue;
    SCOPED_TRACE(name);
    const fs::path path = data / "formats" / name;
    if (refused.contains(name)) {
      EXPECT_THAT(refusal([&] { read_volume(path); }), mentions({name, refused.at(name)}));
      continue;
    }
    const Volume image = read_volume(path);
    expect_as_recorded(image, recorded);
    write_mask(folder_ / name, image.header,
               std::vector<uint16_t>(volume(image.geometry().size), 1));
    EXPECT_EQ(read_volume(folder_ / name).geometry().text(), image.geometry().text());
  }
}

}  // namespace
}  // namespace ingot::test
