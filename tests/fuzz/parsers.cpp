#include "tests/fuzz/parsers.h"

#include <zlib.h>

#include <boost/endian/conversion.hpp>
#include <fstream>

#include "io/annotations/clicks.h"
#include "io/annotations/faces/annotations.h"
#include "io/annotations/scenes/formats.h"
#include "io/image/photograph.h"
#include "io/volume/gzip_file.h"
#include "io/volume/npy.h"
#include "io/volume/text_header.h"
#include "launcher/cli/settings.h"
#include "launcher/pipeline/task_list.h"
#include "launcher/train.h"
#include "models/deepigeos/network.h"
#include "models/diffusion/network.h"
#include "models/monouni/network.h"
#include "models/phtrans/description.h"
#include "models/segmentation/folds.h"
#include "models/segmentation/label_file.h"
#include "models/segmentation/postprocessing.h"
#include "models/star/network.h"
#include "models/unet/family.h"

namespace ingot::fuzz {
namespace {

// Into a new file, since some file systems flush one that is overwritten.
fs::path saved(const fs::path& path, const std::string& input) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << input;
  return path;
}

void despite_refusal(const auto& action) {
  std::vector<std::string> refusals;
  collect_errors(refusals, action);
}

// What Ingot has accepted and stored must open again, and mean the same.
void require_round_trip(const Json& stored, const auto& reopen) {
  Json again;
  std::vector<std::string> refusals;
  collect_errors(refusals, [&] { again = reopen(stored); });
  require(again == stored, "{} reads back as {}{}", to_json_text(stored), to_json_text(again),
          fmt::join(refusals, ""));
}

void volumes(const fs::path& folder, const std::string& input) {
  using namespace formats;
  saved(folder / "scan.img", input);
  const fs::path path = saved(folder / "scan.hdr", input);
  if (is_nifti(GzipReader(path).read_text(4))) {
    read_volume(path);
  } else {  // the rest of these formats is ITK's to parse
    const TextHeader header =
        check_text_header(path, input.starts_with("NRRD") ? ItkFormat::nrrd : ItkFormat::meta_image,
                          Extent::everything);
    const Volume layers{{.geometry = {}, .segments = header.segments},
                        1 + int(input.size() % 2),
                        std::vector<float>(1 + input.size() % 2, 1)};
    const segmentation::LabelFile label(
        path, layers,
        segmentation::LabelScheme::parse({{"liver", 1}, {"left kidney", 2}}, nullptr));
  }
}

void pictures(const fs::path& folder, const std::string& input) {
  if (!formats::is_tiff(input) && !input.starts_with("\x89PNG")) return;
  Volume picture = read_mask(saved(folder / "picture.tif", input));
  fit_picture(picture, 1);
}

// Up to three files, one after another. Those that start with DICM get their preamble. The pixels
// are ITK's to parse.
void dicom(const fs::path& folder, const std::string& input) {
  size_t start = 0;
  for (const char* name : {"a.dcm", "b.dcm", "c.dcm"}) {
    fs::remove(folder / name);
    if (start == std::string::npos) continue;
    const size_t first = std::exchange(start, input.find("DICM", start + 1));
    const std::string file = input.substr(first, start - first);
    saved(folder / name, file.starts_with("DICM") ? std::string(128, '\0') + file : file);
  }
  read_volume_header(folder);
}

void plans(const fs::path& folder, const std::string& input) {
  const Json tree = parse_json(input, "plans");
  despite_refusal([&] {
    const auto file = unet::from_nnunet(tree, folder / "plans.json");
    if (!file || !file->settings.contains("prediction.keep_largest")) return;
    Settings settings(Json{{"prediction.keep_largest", nullptr}});
    settings.override_with(file->settings, "plans");
    largest_component_steps(settings["prediction.keep_largest"],
                            segmentation::LabelScheme::parse({{"a", 1}, {"b", 2}}, nullptr));
  });
  despite_refusal([&] { unet::plan_in(tree, "2d"); });
  unet::plan_in(tree, "3d_fullres");
}

void safetensors(const fs::path& folder, const std::string& input) {
  // Few changes to a header would otherwise leave its length right.
  const uint64_t length = input.rfind('}') + 1;
  const std::string prefix(reinterpret_cast<const char*>(&length), sizeof length);
  read_model(saved(folder / "model.safetensors", input.starts_with('{') ? prefix + input : input));
}

// As `ingot check` does, as far as the data, which is missing.
void settings(const fs::path& folder, const std::string& input) {
  Arguments arguments;
  arguments.config = saved(folder / (input.starts_with('{') ? "my.json" : "my.yaml"), input);
  arguments = with_configuration(arguments);
  if (!arguments.upstream.config.empty()) arguments.recipe = "phtrans-fine";
  arguments = with_upstream_flags(arguments);
  const Settings resolved = settings_of(arguments);
  to_yaml_text(resolved.tree());
  if (resolved["family"].text() == "star") star::Scheme::from(resolved, 5);
  check_training(resolved, folder / "missing");
}

void pipelines(const fs::path& folder, const std::string& input) {
  const bool is_json = input.starts_with('{');
  read_pipeline(saved(folder / (is_json ? "tasks.json" : "tasks.yaml"), input),
                {is_json ? "tasks.a.eta=0" : "data=faces"});
}

void clicks(const fs::path& folder, const std::string& input) {
  if (input.starts_with('\x93')) {
    read_npy_mask(saved(folder / "a.npy", input), {1, 2, 3});
    return;
  }
  const fs::path path = saved(folder / (input.starts_with('{') ? "a.json" : "a.csv"), input);
  for (const Click& click : read_clicks(path)) click.index_in({{30, 20, 10}, {3, 2, 0.5}});
}

void faces(const fs::path& folder, const std::string& input) {
  const char* name = "train.tsv";
  if (input.starts_with('{')) name = "faces.json";
  if (input.starts_with('<')) name = "faces.xml";
  if (input.starts_with('v')) name = "face.pts";
  const fs::path path = saved(folder / name, input);
  if (const std::optional<FaceFormat> format = face_format(path)) read_faces(path, *format, 1);
}

void dataset(const fs::path& folder, const std::string& input) {
  using namespace segmentation;
  if (input.starts_with('[')) {
    saved(folder / "splits_final.json", input);
    choose_fold({folder, {}, {}, {{"Bb", {}}, {"a", {}}, {"bB", {}}, {"c.1", {}}}}, 0, {});
    return;
  }
  const Json tree = read_document(saved(folder / "dataset.json", input));
  const Dataset opened = open_dataset(folder);
  require_round_trip(opened.scheme.to_json(), [](const Json& stored) {
    return LabelScheme::parse(stored.at("labels"), &stored.at("regions_class_order")).to_json();
  });
  check_same_meaning(opened, opened.channel_names, opened.scheme);
  if (tree.contains("mirror_pairs")) MirrorPairs::parse(tree["mirror_pairs"], opened.scheme);
}

template <class... Description>
void descriptions(const fs::path& /*folder*/, const std::string& input) {
  const ModelFile model{{}, parse_json(input, "a description")};
  (despite_refusal([&] {
     with_model_context(model, [&] { return Description::from_json(model.description); }).to_json();
   }),
   ...);
  diffusion::Description::of(model).to_json();
}

// Few changes to a PNG would otherwise leave its chunks' checksums right.
std::string with_checksums(std::string file) {
  auto* const bytes = reinterpret_cast<unsigned char*>(file.data());
  for (size_t at = 8; file.starts_with("\x89PNG") && at + 12 <= file.size();) {
    const uint32_t length = boost::endian::load_big_u32(bytes + at);
    if (length > file.size() - at - 12) break;
    boost::endian::store_big_u32(bytes + at + 8 + length, crc32(0, bytes + at + 4, length + 4));
    at += 12 + length;
  }
  return file;
}

void photograph(const fs::path& /*folder*/, const std::string& changed) {
  const std::string input = with_checksums(changed);
  despite_refusal([&] { decode_depth_map(input, "a depth map"); });
  despite_refusal([&] { decode_on_white(input, "a drawing"); });
  decode_photograph(input, "a photograph");
}

void scenes(const fs::path& folder, const std::string& input) {
  if (input.starts_with('{')) {
    read_mfast_label(saved(folder / "a.json", input), 640, 480);
    return;
  }
  const fs::path path = saved(folder / "a.txt", input);
  despite_refusal([&] { read_calibration(path); });
  despite_refusal([&] { read_ground(path); });
  read_kitti_labels(path);
}

}  // namespace

const std::map<std::string, Parser>& parsers() {
  static const std::map<std::string, Parser> all{
      {"clicks", clicks},
      {"dataset", dataset},
      {"descriptions", descriptions<unet::Description, deepigeos::Description, phtrans::Description,
                                    star::Description, monouni::Description>},
      {"dicom", dicom},
      {"faces", faces},
      {"photograph", photograph},
      {"pictures", pictures},
      {"pipelines", pipelines},
      {"plans", plans},
      {"safetensors", safetensors},
      {"scenes", scenes},
      {"settings", settings},
      {"volumes", volumes}};
  return all;
}

}  // namespace ingot::fuzz
