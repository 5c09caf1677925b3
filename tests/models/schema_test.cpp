#include "launcher/train.h"
#include "models/recipes.h"
#include "tests/support/training.h"

namespace ingot::test {
namespace {

// These depend on the data or on a pretrained model, so they are checked once that has been read.
bool is_checked_later(const std::string& key) {
  return std::ranges::any_of(
      std::array{"recipe", "family", "name", "augmentation.mirror_", "prediction.keep_largest",
                 "data.orientation", "data.channel", "data.definition", "data.labels", "data.lines",
                 "data.pseudo_", "coarse.model", "landmarks.", "metric.", "prediction.prefix",
                 "prediction.steps", "prediction.size", "finetuning.steps"},
      [&](const char* start) { return key.starts_with(start); });
}

TEST(Schemas, RefuseABadValueOfEveryKeyBeforeAnyDataIsRead) {
  for (const std::string& recipe : recipe_names()) {
    const Settings defaults = builtin_recipe(recipe);
    for (const Setting& setting : defaults) {
      if (is_checked_later(setting.key)) continue;
      Settings settings = defaults;
      settings.override_with({{setting.key, Json::array({Json::array({-1})})}}, "the test");
      const std::string message = refusal(
          [&] { refuse_problems("it", check_training(settings, "/no such data").problems); });
      EXPECT_THAT(message, mentions({"the test", setting.key})) << recipe;
    }
  }
}

TEST(Schemas, SayWhichKeysMayChange) {
  const auto resumed = [](const char* recipe, const std::string& before, const std::string& after) {
    return refusal([&] {
      resumed_settings({recipe_with(recipe, {after}), {}, "run"}, recipe_with(recipe, {before}),
                       true);
    });
  };
  EXPECT_EQ(resumed("unet", "steps=5", "steps=9"), "(nothing was thrown)");
  EXPECT_EQ(resumed("unet", "pretrained=here", "pretrained=there"), "(nothing was thrown)");
  EXPECT_EQ(resumed("star", "seed=0", "data.images=there"), "(nothing was thrown)");
  EXPECT_THAT(resumed("unet", "seed=0", "pretrained=there"), mentions({"changes pretrained"}));
  EXPECT_THAT(resumed("rnet", "pnet.model=here", "pnet.model=there"),
              mentions({"changes pnet.model"}));
  EXPECT_THAT(resumed("star", "seed=0", "data.hold_out=0.2"), mentions({"changes data.hold_out"}));
}

}  // namespace
}  // namespace ingot::test
