#include "io/image/photograph.h"
#include "tests/api/library.h"
#include "tests/support/artworks.h"

namespace ingot::test {
namespace {

static_assert(sizeof(ingot_canvas) == 24);

class LibraryColours : public Commands {
 protected:
  static ingot_photograph view_of(const Picture& picture) {
    return {
        picture.pixels.data(), 3 * picture.pixels.size(), 0, INGOT_HOST, INGOT_RGB, picture.width,
        picture.height};
  }

  ModelHandle model_ = opened(stored_model("diffusion"));
  std::vector<Colour> pixels_ = std::vector<Colour>(256);
  ingot_canvas canvas_{pixels_.data(), 3 * pixels_.size(), INGOT_HOST};
};

TEST_F(LibraryColours, AreThoseOfPredictAsPicturesGrow) {
  int32_t side = 0;
  ASSERT_TRUE(gives(ingot_canvas_side(model_.get(), &side), INGOT_OK));
  ASSERT_EQ(side, 16);
  ingot_model_info info{};
  ASSERT_TRUE(gives(ingot_model_describe(model_.get(), &info), INGOT_OK));
  EXPECT_EQ(info.task, INGOT_TASK_COLOUR);
  for (const int width : {24, 50}) {
    const Picture line = drawn_artwork(1, true, width);
    const Picture reference = drawn_artwork(2);
    folder_.write("line.png", to_png(line));
    folder_.write("colours.png", to_png(reference));
    succeeds(fmt::format("predict {} line.png --reference colours.png --out new --overwrite",
                         stored_model("diffusion").string()));

    std::vector<std::array<uint8_t, 4>> ink;  // black on a transparent sheet
    for (const Colour& pixel : line.pixels) ink.push_back({0, 0, 0, uint8_t(255 - pixel[0])});
    const ingot_photograph drawing{ink.data(), 4 * ink.size(), 0,          INGOT_HOST,
                                   INGOT_RGBA, line.width,     line.height};
    const ingot_photograph colours = view_of(reference);
    ASSERT_TRUE(gives(ingot_colour(model_.get(), &drawing, &colours, &canvas_, nullptr), INGOT_OK));
    EXPECT_EQ(pixels_, read_photograph(folder_ / "new/line.png").picture.pixels);
  }
}

TEST_F(LibraryColours, BadArgumentsAreRefused) {
  const Picture picture = drawn_artwork(1);
  const ingot_photograph view = view_of(picture);
  EXPECT_TRUE(gives(ingot_colour(model_.get(), &view, nullptr, &canvas_, nullptr),
                    INGOT_INVALID_ARGUMENT, "reference is null"));
  const ModelHandle other = opened(stored_model("star"));
  EXPECT_TRUE(gives(ingot_colour(other.get(), &view, &view, &canvas_, nullptr),
                    INGOT_INVALID_ARGUMENT, "does not colour"));
  --canvas_.bytes;
  EXPECT_TRUE(gives(ingot_colour(model_.get(), &view, &view, &canvas_, nullptr),
                    INGOT_BUFFER_TOO_SMALL, "canvas"));
}

}  // namespace
}  // namespace ingot::test
