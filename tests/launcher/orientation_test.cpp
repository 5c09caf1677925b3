// How a scan is stored must not matter, and left must stay left.
#include <random>

#include "models/model_file.h"
#include "models/segmentation/names.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

// One of the 48 ways to store a grid's voxels, worked out apart from the code under test.
struct Storage {
  Storage(const Geometry& source, int way) : from(source.size), flips(way % 8) {
    for (int i = 0; i < way / 8; ++i) std::ranges::next_permutation(order);
    const Index3 first = source_of({}, from);
    grid.origin = source.to_world({double(first[0]), double(first[1]), double(first[2])});
    for (int a = 0; a < 3; ++a) {
      grid.size[a] = from[order[a]];
      grid.spacing[a] = source.spacing[order[a]];
      const Vector3& axis = source.axes[order[a]];
      grid.axes[a] = (flips >> order[a] & 1U) != 0 ? difference({}, axis) : axis;
    }
  }
  Index3 source_of(const Index3& at, const Index3& size) const {
    Index3 index{};
    for (int a = 0; a < 3; ++a) index[order[a]] = at[a];
    return mirrored(index, size, flips);
  }
  template <class T>
  std::vector<T> stored(const std::vector<T>& values) const {
    std::vector<T> result(values.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      result[i] = values[flatten(source_of(unflatten(i, grid.size), from), from)];
    return result;
  }

  Index3 from, order{0, 1, 2};
  unsigned flips;
  Geometry grid;
};

class Orientations : public Commands {
 protected:
  Orientations() {
    fs::create_directory_symlink(test_files() / "format-1", folder_ / "old");
    folder_.write("phtrans.yaml",
                  "network: {size: [16, 16, 16], window: [2, 2, 2], features: 8, heads: [2, 2],\n"
                  "  strides: [[2, 2, 2], [2, 2, 2]], convolution_only_stages: 1}\n"
                  "samples_per_epoch: 1\n");
  }

  // In RAS, but for a seeded turn of up to 20 degrees.
  Phantom oblique_phantom(int index) {
    Phantom phantom = make_phantom(index, 12);
    const double angle = std::uniform_real_distribution(-0.35, 0.35)(random_);
    const auto [c, s] = std::pair{std::cos(angle), std::sin(angle)};
    phantom.header.geometry.axes = {Vector3{0, 0, 1}, {s, -c, 0}, {-c, -s, 0}};
    phantom.header.geometry.spacing = {1.5, 1.25, 1};
    return phantom;
  }
  void write_case(const std::string& data, int index, const Phantom& phantom, int way) const {
    const Storage storage(phantom.header.geometry, way);
    folder_.write(data + "/dataset.json",
                  R"({"channel_names": ["MRI"], "labels": {"organ": 1, "lesion": 2}})");
    for (const char* part : {"imagesTr", "labelsTr"}) make_folder(folder_ / data / part);
    write_image(folder_ / data / fmt::format("imagesTr/{}_0000.nii", index), {storage.grid},
                storage.stored(phantom.image));
    write_mask(folder_ / data / fmt::format("labelsTr/{}.nii", index), {storage.grid},
               storage.stored(phantom.labels));
  }
  void name_classes(const std::string& first, const std::string& second) const {
    folder_.write("data/dataset.json",
                  Json{{"channel_names", {"MRI"}}, {"labels", {{first, 1}, {second, 2}}}}.dump());
  }
  Json losses_of(const std::string& line, const std::string& run) const {
    succeeds(fmt::format("train {} --out {} --set run.log_every=1", line, run));
    Json losses;
    for (const Json& record : log_of(run)) losses.push_back(record.at("loss"));
    return losses;
  }

  std::mt19937 random_{48};
};

TEST_F(Orientations, EachFamilysStoredModelGivesOneMaskForAll48) {
  const Phantom scan = oblique_phantom(0);
  for (int way = 0; way < 48; ++way) write_case("all", way, scan, way);
  for (const std::string model : {"run", "rnet", "phtrans"}) {
    succeeds(fmt::format("predict old/{0} all/imagesTr --out {0}", model));
    const std::vector<float> wanted = read_volume(folder_ / model / "0.nii").voxels;
    ASSERT_LT(std::ranges::min(wanted), std::ranges::max(wanted)) << model;
    for (int way = 0; way < 48; ++way) {
      const Storage storage(scan.header.geometry, way);
      const Volume mask = read_volume(folder_ / model / fmt::format("{}.nii", way));
      EXPECT_LT(displacement(mask.geometry(), storage.grid), 1e-3) << model << ' ' << way;
      EXPECT_EQ(mask.voxels, storage.stored(wanted)) << model << ' ' << way;
    }
  }
}

TEST_F(Orientations, TrainingOnAll48GivesTheLossesAndScoresOfOne) {
  std::vector<int> ways(48);
  std::iota(ways.begin(), ways.end(), 0);
  std::ranges::shuffle(ways, random_);
  for (int index = 0; const int way : ways) {
    const Phantom scan = oblique_phantom(index);
    write_case("same", index, scan, 0);
    write_case("mixed", index++, scan, way);
  }
  for (int run = 0;
       const std::string recipe :
       {"unet-tiny --steps 12 --set prediction.mirror=false --set validation_batches=1",
        "pnet --steps 38 --set network.width=4 --set plan.spacing=2",
        "phtrans-fine -c phtrans.yaml --steps 12 --set fold=0"}) {
    const std::string same = fmt::format("same{}", ++run);
    const std::string mixed = fmt::format("mixed{}", run);
    EXPECT_EQ(losses_of(recipe + " --data same", same), losses_of(recipe + " --data mixed", mixed));
    EXPECT_EQ(json_of("evaluate " + same + " --data same --split val").at("dice"),
              json_of("evaluate " + mixed + " --data mixed --split val").at("dice"));
  }
}

TEST_F(Orientations, AModelTakesThatOfItsDataItsReaderOrItsPretrainedModel) {
  const auto planned = [&](const std::string& more) {
    return json_of("check unet-tiny --data data " + more)["plan"]["orientation"];
  };
  EXPECT_EQ(planned(""), "LPS");
  EXPECT_EQ(planned("--set data.orientation=pir"), "PIR");
  fails(2, "check unet-tiny --data data --set data.orientation=LRS", {"data.orientation"});
  Json description = read_document(folder_ / "data/dataset.json");
  description["overwrite_image_reader_writer"] = "NibabelIOWithReorient";
  folder_.write("data/dataset.json", description.dump());
  EXPECT_EQ(planned(""), "RAS");
  succeeds(training("--out run --steps 1 --set data.orientation=PIR"));
  EXPECT_EQ(planned("--pretrained run"), "PIR");
}

TEST_F(Orientations, OnlyAModelThatRecordsNoneTakesScansAsStored) {
  ModelFile converted = read_model(folder_ / "old/run/model.safetensors");
  converted.description["orientation"] = "";
  write_model(folder_ / "converted.safetensors", converted);
  write_case("turned", 0, oblique_phantom(0), 37);
  const auto mask_of = [&](const std::string& model, const std::string& more = "") {
    succeeds(fmt::format("predict {} turned/imagesTr --out masks --overwrite {}", model, more));
    return read_volume(folder_ / "masks/0.nii").voxels;
  };
  EXPECT_EQ(mask_of("converted.safetensors"), mask_of("old/run", "--set data.reorient=false"));
  EXPECT_NE(mask_of("converted.safetensors"), mask_of("old/run"));
  EXPECT_EQ(mask_of("converted.safetensors", "--set data.orientation=RAS"), mask_of("old/run"));
  fails(2, "predict old/run turned/imagesTr --out other --set data.orientation=LPS", {"RAS"});
}

TEST_F(Orientations, AModelThatWasTrainedOnScansAsStoredTakesThemSo) {
  succeeds(training("--out run --steps 20 --set data.reorient=false"));
  write_case("turned", 0, oblique_phantom(0), 37);
  const auto mask_of = [&](const std::string& more) {
    succeeds("predict run turned/imagesTr --out masks --overwrite " + more);
    return read_volume(folder_ / "masks/0.nii").voxels;
  };
  EXPECT_EQ(mask_of(""), mask_of("--set data.reorient=false"));
  EXPECT_NE(mask_of(""), mask_of("--set data.reorient=true"));
}

TEST_F(Orientations, AStoredPhtransRefusesOneAxisInAnotherUnit) {
  Phantom scan = oblique_phantom(0);
  scan.header.geometry.spacing = {0.02, 2, 2};
  write_case("flat", 0, scan, 0);
  EXPECT_THAT(
      Process(folder_.path(), words("predict old/phtrans flat/imagesTr --out m")).finish().err,
      HasSubstr("differs by over 50 times"));
  EXPECT_FALSE(fs::exists(folder_ / "m/0.nii"));
}

TEST(Modalities, AreKnownAnywhereInAName) {
  for (const char* name : {"c_t1", "c_T1w_brain", "c-t1c", "c_seg"})
    EXPECT_THROW(segmentation::check_same_modality("", name, "FLAIR"), InputError) << name;
  for (const char* name : {"c", "c_t2f", "c_t2_dark_fluid", "t1_flair_brain", "seg_12"})
    EXPECT_NO_THROW(segmentation::check_same_modality("", name, "FLAIR")) << name;
}

TEST(Sides, AreKnownHoweverTheyAreSpelt) {
  for (const char* name :
       {"left kidney", "kidney_right", "LeftAtrium", "rightlung", "Parotid_L", "R-Cochlea", "LensL",
        "RKidney", "lung (rt)", "ctx-lh-insula", "LV", "RUL", "rib_left_11", "rechte Niere",
        "rein gauche", "riñón izquierdo", "左肾"})
    EXPECT_TRUE(segmentation::names_a_side(name)) << name;
  for (const char* name : {"liver", "vertebra_L1", "L5", "cleft palate", "bright spot", "label 1",
                           "anterior", "GTV", "LUNG", "rectum"})
    EXPECT_FALSE(segmentation::names_a_side(name)) << name;
  for (const auto& [left, right] : {std::pair{"lkidney", "rkidney"},
                                    {"LAG", "RAG"},
                                    {"Lung_L1", "Lung_R1"},
                                    {"rein_G", "rein_D"}}) {
    const Json labels{{"liver", 1}, {left, 2}, {right, 3}};
    EXPECT_THAT(sided_classes(segmentation::LabelScheme::parse(labels, nullptr)),
                testing::ElementsAre(left, right));
  }
}

TEST_F(Orientations, AClassWithASideIsNotMirroredAcrossThePatient) {
  const std::string unet = "unet-tiny --data data --steps 6 --set validation_batches=0 ";
  const std::string pnet =
      "pnet --data data --steps 1 --set network.width=4 --set plan.spacing=2 --set "
      "augmentation.mirror=1 ";
  const std::string phtrans = "phtrans-fine -c phtrans.yaml --data data --steps 4 ";
  const Json mirrored = losses_of(unet, "mirrored");
  const Json unmirrored = losses_of(unet + "--set augmentation.mirror_axes=[z,y]", "unmirrored");
  ASSERT_NE(mirrored, unmirrored);
  const Json any_way = losses_of(pnet, "any_way");
  const Json plain = losses_of(phtrans, "plain");

  name_classes("left ventricle", "myocardium");
  EXPECT_EQ(losses_of(unet, "sided"), unmirrored);
  EXPECT_EQ(file("sided/validation/phantom_00.nii.gz"),
            file("unmirrored/validation/phantom_00.nii.gz"));
  EXPECT_EQ(losses_of(unet + "--set augmentation.mirror_pairs=[[1,1]]", "listed"), mirrored);
  EXPECT_NE(losses_of(pnet, "one_way"), any_way);
  EXPECT_EQ(losses_of(phtrans + "--set augmentation.mirror=0.5", "asked"), plain);

  name_classes("organ", "lesion");
  const auto mirrors_sides = [&](const std::string& more) {
    return json_of("check unet-tiny --data data --pretrained " + more)["plan"]["lateral_mirroring"];
  };
  EXPECT_EQ(mirrors_sides("mirrored"), true);
  EXPECT_EQ(mirrors_sides("sided"), false);
  EXPECT_EQ(mirrors_sides("listed"), false);
  EXPECT_EQ(mirrors_sides("listed --set augmentation.mirror_pairs=[[1,2]]"), true);
}

TEST_F(Orientations, FineTuningInheritsTheMirroringUnlessItIsSet) {
  const auto trained = [&](const std::string& line, const std::string& run, const char* key) {
    succeeds(fmt::format("train {} --data data --steps 1 --out {}", line, run));
    return read_document(folder_ / run / "config.yaml")["augmentation"][key];
  };
  trained("unet-tiny --set augmentation.mirror_axes=[]", "none", "mirror_axes");
  EXPECT_EQ(trained("unet-tiny --pretrained none", "tuned", "mirror_axes"), Json::array());
  EXPECT_EQ(trained("unet-tiny --pretrained none --set augmentation.mirror_axes=[z]", "set",
                    "mirror_axes"),
            Json{"z"});
  trained("pnet --set network.width=4 --set augmentation.mirror=0", "p", "mirror");
  EXPECT_EQ(trained("pnet --set network.width=4 --pretrained p", "q", "mirror"), 0);

  folder_.write("tasks.yaml",
                "- {train: unet-tiny, data: data, out: piped, pretrained: none, steps: 1}");
  succeeds("run tasks.yaml");
  folder_.write("tasks.yaml",
                "- {train: unet-tiny, data: data, out: piped, pretrained: none, steps: 2}");
  EXPECT_THAT(succeeds("run tasks.yaml").err, HasSubstr("resuming from step 1"));
}

}  // namespace
}  // namespace ingot::test
