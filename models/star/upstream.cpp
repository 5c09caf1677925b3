#include <boost/algorithm/string.hpp>
#include <random>

#include "io/text.h"
#include "models/run_files.h"
#include "models/star/family.h"

namespace ingot::star {
namespace {

struct PlainFlag {
  const char* flag;
  const char* key;
  bool trains;  // it is ignored with --mode test
};

constexpr std::array kPlainFlags{PlainFlag{"--data_definition", "data.definition", false},
                                 PlainFlag{"--norm_type", "metric.norm", false},
                                 PlainFlag{"--val_batch_size", "prediction.batch_size", false},
                                 PlainFlag{"--learn_rate", "optimizer.learning_rate", true},
                                 PlainFlag{"--batch_size", "batch_size", true},
                                 PlainFlag{"--width", "network.size", true},
                                 PlainFlag{"--height", "network.size", true},
                                 PlainFlag{"--loss_func", "loss.function", true},
                                 PlainFlag{"--star_w", "loss.variance_weight", true},
                                 PlainFlag{"--star_dist", "loss.distance", true}};

// Upstream's folders have a subfolder for each data set, but the user may give that subfolder
// itself.
fs::path set_folder(const fs::path& folder, const std::string& name) {
  if (!fs::is_directory(folder)) return folder;
  const fs::path inner = find_child(folder, name);
  return fs::is_directory(inner) ? inner : folder;
}

std::vector<UpstreamFlag> star_flags() {
  std::vector<UpstreamFlag> flags{
      {"--mode", "train, or test to score --pretrained_weight on the test split"},
      {"--config_name", "Only alignment"},
      {"--device_ids", "As --devices; -1 is the CPU"},
      {"--annot_dir", "As --data, or the folder above it"},
      {"--image_dir", "The photographs' folder, or the one above it"},
      {"--ckpt_dir", "Without --out, the run gets a new folder in this one"},
      {"--pretrained_weight", "A checkpoint to go on from, at its step, or a model to test"},
      {"--test_file", "The annotation file to test on"},
      {"--train_num_workers", "Has no effect: batches are made on the device"},
      {"--val_num_workers", "Has no effect"}};
  for (const PlainFlag& plain : kPlainFlags)
    flags.push_back({plain.flag, fmt::format("Sets {}", plain.key)});
  return flags;
}

FlagEffects translate_flags(const UpstreamCall& call, const std::string& /*family*/) {
  const GivenFlags& flags = call.flags;
  const auto given = [&](const char* flag, const char* otherwise = "") {
    return flags.contains(flag) ? flags.at(flag).back() : otherwise;
  };
  const std::string mode = lowercase(given("--mode", "train"));
  if (mode != "train" && mode != "test") refuse("--mode {}: must be train or test", mode);
  if (!same_name(given("--config_name", "alignment"), "alignment"))
    refuse("--config_name {}: must be alignment", given("--config_name"));
  if (flags.contains("--width") && flags.contains("--height") &&
      given("--width") != given("--height"))
    refuse("--width and --height differ, and crops are square. Make them equal");
  const bool tests = mode == "test";

  FlagEffects effects;
  const auto set = [&](const char* flag, const char* key, const Json& value) {
    effects.settings.push_back({flag, {{key, value}}});
  };
  for (const auto& [flag, key, trains] : kPlainFlags) {
    if (flags.contains(flag) && !(tests && trains)) set(flag, key, parse_yaml(given(flag), flag));
  }
  const std::string devices = boost::trim_copy(given("--device_ids"));
  effects.devices = devices == "-1" ? "cpu" : devices;

  const std::string name = given("--data_definition", "WFLW");
  if (flags.contains("--annot_dir")) effects.data = set_folder(given("--annot_dir"), name);
  if (flags.contains("--image_dir")) {
    if (!fs::is_directory(given("--image_dir")))
      refuse("--image_dir {}: is not a folder. Check the path", given("--image_dir"));
    const fs::path images = set_folder(
        given("--image_dir"), same_name(name, "300VW") ? "300VW_Dataset_2015_12_14" : name);
    set("--image_dir", "data.images", fs::absolute(images).lexically_normal());
    if (effects.data.empty()) effects.data = fs::is_directory(name) ? fs::path(name) : images;
  }

  if (tests) {
    if (!flags.contains("--pretrained_weight"))
      refuse("--mode test: has no model to test. Give it with --pretrained_weight");
    effects.model = in_place_of_pytorch(given("--pretrained_weight"));
    set("--test_file", "data.scored", given("--test_file", "test"));
    return effects;
  }
  if (flags.contains("--test_file")) set("--test_file", "data.test", given("--test_file"));
  if (flags.contains("--pretrained_weight")) {
    set("--pretrained_weight", "pretrained", in_place_of_pytorch(given("--pretrained_weight")));
    set("--pretrained_weight", "resume_pretrained", true);
  }
  if (flags.contains("--ckpt_dir")) {
    const std::string folder = fs::path(given("--data_definition", "star")).filename();
    effects.out = fs::path(given("--ckpt_dir")) / folder /
                  fmt::format("{}_{:08x}", folder, std::random_device()());
  }
  return effects;
}

}  // namespace

Upstream upstream_spec() { return {.flags = star_flags(), .translate_flags = translate_flags}; }

}  // namespace ingot::star
