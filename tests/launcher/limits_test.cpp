// Small files that claim a great deal, given to a program that may use 1 GiB.
#include <boost/crc.hpp>
#include <cstring>

#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

class Limits : public Commands {
 protected:
  Limits() { fs::create_directory_symlink(test_files() / "format-1", folder_ / "old"); }

  // `line` has {} for the file. Threads and NVIDIA's libraries would take most of the address
  // space.
  void expect_refused(const std::string& line, const std::string& name, const std::string& contents,
                      const std::string& cause) const {
    folder_.write(name, contents);
    fails(2, fmt::format(fmt::runtime(line), name) + " --devices cpu --set run.threads=1",
          {name, cause}, {.max_memory = rlim_t{1} << 30});
  }

  static std::string repeated(const std::string& piece, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += piece;
    return text;
  }
  template <class Value>
  static std::string with(std::string bytes, size_t at, const Value& value) {
    std::memcpy(&bytes.at(at), &value, sizeof value);
    return bytes;
  }
  static std::string nrrd(const std::string& fields) {
    return "NRRD0004\ndimension: 3\nendian: little\n" + fields + "\n\n12345678";
  }
  static std::string meta_image(const std::string& fields) {
    return fields + "\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\n12345678";
  }

  static constexpr const char* kSegment = "predict old/run {} --out masks";
};

TEST_F(Limits, AVolumeIsRefusedPastThemPastMemoryAndPastItsOwnFile) {
  write_image(folder_ / "small.nii", {{{2, 2, 2}}}, std::vector<float>(8));
  const std::string second = with(std::string(600, '\0'), 0, int32_t{540}).replace(4, 3, "n+2");
  for (const auto& [side, cause] :
       {std::pair{10'000, "past the limits"}, {1290, "of memory"}, {400, "cut short"}}) {
    const auto narrow = int16_t(side);
    const std::string sizes = fmt::format("{0} {0} {0}", side);
    expect_refused(kSegment, "a.nii",
                   with(file("small.nii"), 42, std::array{narrow, narrow, narrow}), cause);
    const std::string doubles = with(second, 12, std::array<int16_t, 2>{64, 64});
    expect_refused(kSegment, "b.nii",
                   with(doubles, 16, std::array<int64_t, 4>{3, side, side, side}), cause);
    for (const char* encoding : {"raw", "gzip", "ascii"}) {
      expect_refused(kSegment, "a.nrrd",
                     nrrd(fmt::format("type: double\nsizes: {}\nencoding: {}", sizes, encoding)),
                     cause);
    }
    expect_refused(kSegment, "a.mha", meta_image("NDims = 3\nDimSize = " + sizes), cause);
  }
}

TEST_F(Limits, ATextHeaderIsCheckedBeforeItkReadsIt) {
  const std::string grid = "sizes: 2 2 2\nencoding: raw\ntype: ";
  expect_refused(kSegment, "a.nrrd", nrrd(grid + std::string(5000, 'x')), "header line");
  for (const char* files : {"s%d.raw 1 2000000000 1", "s%d%s%s.raw 1 2 1"})
    expect_refused(kSegment, "a.nhdr", nrrd(grid + "uchar\ndata file: " + files), "numbers its");
  for (const std::string axes : {"-1", "1000000000"})
    expect_refused(kSegment, "a.mha", meta_image("NDims = " + axes + "\nDimSize = 1 1 1"), "NDims");
  expect_refused(kSegment, "a.mha",
                 meta_image("NDims = 3\nDimSize = 1 1 1\nCompressedData = True\n"
                            "CompressedDataSize = 1000000000000"),
                 "CompressedDataSize");

  const std::string notes =
      fmt::format("\n# {0}\ncontent: {0}\nnote:=a: {0}", std::string(5000, 'x'));
  EXPECT_EQ(read_volume(folder_.write("b.nrrd", nrrd(grid + "uchar" + notes))).voxels.back(), '8');
}

TEST_F(Limits, TensorsAndClicksAreNoLargerThanTheirFiles) {
  const std::string predict = "predict {} data/imagesTs --out masks";
  const std::string header =
      R"({"a": {"dtype": "U8", "shape": [1099511627776], "data_offsets": [0, 1099511627776]}})";
  for (const uint64_t length : {uint64_t{1} << 40, uint64_t{99'000'000}, uint64_t{header.size()}})
    expect_refused(predict, "a.safetensors", with("12345678" + header, 0, length), "not a whole");
  const std::string empty =
      R"({"a": {"dtype": "U8", "shape": [4611686018427387904, 3, 0], "data_offsets": [0, 0]}})";
  expect_refused(predict, "a.safetensors", with("12345678" + empty, 0, empty.size()), "disagree");
  expect_refused(
      "predict old/rnet data/imagesTr/phantom_00_0000.nii.gz --out masks "
      "--foreground-clicks {}",
      "a.npy",
      "\x93NUMPY\x02.\xFF\xFF\xFF\xFF{'descr': '|b1', 'fortran_order': False, "
      "'shape': (10000, 10000, 10000)}\n",
      "(10000, 10000, 10000)");
}

TEST_F(Limits, ADamagedDescriptionIsBlamedOnItsFile) {
  const auto expect_damaged = [&](const std::string& run, const char* change, const char* cause) {
    ModelFile model = read_model(folder_ / "old" / run / "model.safetensors");
    model.description.merge_patch(Json::parse(change));
    write_model(folder_ / "a.safetensors", model);
    const char* input = run == "star" ? "old/faces/face_0.png" : "data/imagesTs";
    expect_refused(fmt::format("predict {{}} {} --out out", input), "a.safetensors",
                   file("a.safetensors"), cause);
  };
  expect_damaged("run", R"({"patch": [12, 12, 4294967310]})", "4294967310 is out of range");
  expect_damaged("phtrans", R"({"network": {"depths": null}})", "network.depths");
  expect_damaged("star", R"({"framing": {"side": 1e300}})", "framing");
}

TEST_F(Limits, APhotographIsRefusedPastThemPastMemoryAndPastItsOwnFile) {
  const std::string predict = "predict old/star {} --out points";
  const std::string jpeg = jpeg_of(DrawnFace(0).picture);
  const std::string png = png_of(DrawnFace(0).picture);
  const std::string padding(size_t{1} << 20, '\0');
  for (const auto& [side, tail, cause] : {std::tuple{65'000, std::string(), "may have 268 million"},
                                          {16'384, padding, "of memory"},
                                          {16'384, std::string(), "bytes cannot hold"}}) {
    const uint16_t narrow = __builtin_bswap16(side);
    const uint32_t wide = __builtin_bswap32(side);
    expect_refused(predict, "a.jpg",
                   with(jpeg, jpeg.find("\xFF\xC0") + 5, std::array{narrow, narrow}) + tail, cause);
    const std::string resized = with(png, 16, std::array{wide, wide});
    boost::crc_32_type crc;
    crc.process_bytes(&resized[12], 17);  // the header chunk's type and body
    expect_refused(predict, "a.png", with(resized, 29, __builtin_bswap32(crc.checksum())) + tail,
                   cause);
  }
}

TEST_F(Limits, TextCannotNestOrExpandWithoutEnd) {
  const std::string configure = "check unet --data data -c {}";
  expect_refused(configure, "a.json", std::string(1 << 20, '['), "too deeply");
  expect_refused(configure, "a.yaml", repeated("- ", 1 << 16), "too deeply");
  expect_refused(configure, "a.yaml", "{steps: 5},\n", "not valid YAML");
  expect_refused(configure, "a.yaml",
                 "a: &a " + std::string(1 << 18, 'x') + "\nb: [" + repeated("*a,", 9000) + "]",
                 "too large");

  const std::string check = "check star --data {}";
  expect_refused(check, "faces.json", "{\"images\":" + std::string(1 << 24, '['), "too deeply");
  expect_refused(check, "faces.xml", "<dataset>" + repeated("<a>", 1 << 18), "not valid XML");
  expect_refused(check, "faces.xml",
                 fmt::format("<dataset><images><image file='{}'>{}</image></images></dataset>",
                             std::string(1 << 20, 'x'),
                             repeated("<box top='1' left='1' width='2' height='2'/>", 1100)),
                 "longer than any file's");
}

}  // namespace
}  // namespace ingot::test
