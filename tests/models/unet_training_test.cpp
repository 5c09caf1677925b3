// The whole family on each target, without the command line.
#include "launcher/cli/settings.h"
#include "launcher/training_loop.h"
#include "models/unet/predictor.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"
#include "tests/support/training.h"
#include "tools/phantoms.h"

namespace ingot::test {
namespace {

class UnetTraining : public OnEveryTarget {
 protected:
  UnetTraining() { write_phantom_dataset(folder_ / "data", 3, 10); }

  static Settings settings(const std::vector<std::string>& assignments) {
    return recipe_with("unet-tiny", assignments);
  }

  ModelFile train(const Settings& given, const std::string& to, const std::string& from = {}) {
    return train_on(runtime_, given, folder_, to, from);
  }

  Scratch folder_;
};

TEST_P(UnetTraining, AResumedRunEndsWithTheSameBits) {
  const auto lasting = [](int steps) {
    return settings(
        {fmt::format("steps={}", steps), "schedule.curve=constant", "steps_per_epoch=3"});
  };
  train(lasting(6), "unbroken");
  train(lasting(3), "half");
  train(lasting(6), "resumed", "half");
  EXPECT_TRUE(contents_of(folder_ / "resumed") == contents_of(folder_ / "unbroken"));
  EXPECT_FALSE(read_model(folder_ / "half").weights == read_model(folder_ / "unbroken").weights);
}

// With test-time mirroring, a network that knows nothing of sides must still give the mirrored
// scan the mirrored mask, with left and right exchanged.
TEST_P(UnetTraining, MirroringLeftAndRightSwapsPairedClassesOnWhicheverAxisThatIs) {
  const Settings paired =
      settings({"steps=1", "plan.patch=[12,12,12]", "augmentation.mirror_pairs=[[organ, lesion]]"});
  const ModelFile model = train(paired, "model");
  const unet::Predictor predictor(unet::members_of(model, paired), runtime_);
  std::mt19937 random(9);
  const Index3 size{12, 12, 12};
  const HostTensor noise = random_tensor({volume(size)}, random, 2);
  Volume scan{
      {{size, {1.5, 1.2, 1.2}}}, 1, {noise.values<float>().begin(), noise.values<float>().end()}};
  std::swap(scan.header.geometry.axes[1], scan.header.geometry.axes[2]);  // so y runs left to right
  const std::vector<uint16_t> mask = predictor.segment(scan);
  ASSERT_GT(std::ranges::count_if(mask, std::identity()), 100);

  for (const unsigned axes : {2U, 4U}) {
    const auto twin = [&](int i) {
      return flatten(mirrored(unflatten(i, size), size, axes), size);
    };
    Volume flipped = scan;
    for (int i = 0; i < volume(size); ++i) flipped.voxels[i] = scan.voxels[twin(i)];
    const std::vector<uint16_t> other = predictor.segment(flipped);
    int differences = 0;
    for (int i = 0; i < volume(size); ++i)
      differences += int(other[twin(i)] != (axes == 2 && mask[i] > 0 ? 3 - mask[i] : mask[i]));
    EXPECT_LE(differences, 2) << axes;  // the eight terms are added in another order
  }
}

INGOT_ON_EVERY_TARGET(UnetTraining);

}  // namespace
}  // namespace ingot::test
