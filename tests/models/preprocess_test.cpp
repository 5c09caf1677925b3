// tests/interop compares whole cases with SciPy. These are the corners, worked by hand.
#include "models/unet/preprocess.h"

#include <gmock/gmock.h>

#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/device_image.h"
#include "models/unet/dataset.h"
#include "models/unet/prediction_memory.h"
#include "models/unet/row_writers.h"
#include "tests/support/tensors.h"

namespace ingot::unet {
namespace {

using namespace segmentation;
using test::as_doubles;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

// Through a network that gives back its input, after `change`.
struct EchoWindows {
  Index3 patch;
  double step;
  std::function<void(HostTensor& window)> change = [](HostTensor&) {};

  void slide(const HostTensor& image, const Resizing& back, int strip_rows, bool regions,
             const RowWriter& write) const {
    const auto device = cpu::open_device();
    const Variable window(*device,
                          TensorType::activation(DType::f32, 1, patch, int(image.shape()[0])));
    const auto run = [&] {
      HostTensor values = window.download();
      change(values);
      window.upload(values);
    };
    slide_windows(image, {window, window, {run}},
                  {.step = step,
                   .taps = linear_taps(back),
                   .regions = regions,
                   .gives_logits = true,
                   .strip_rows = strip_rows},
                  *device, write);
  }
};

// [outputs, back.to]
std::vector<float> all_logits(const HostTensor& image, const EchoWindows& network,
                              const Resizing& back, int strip_rows = 1000) {
  std::vector<float> all(image.shape()[0] * volume(back.to), NAN);
  network.slide(image, back, strip_rows, false, [&](const LabelledRow& row) {
    for (int i = 0; i < std::ssize(row.logits); ++i)
      all[i / back.to[2] * volume(back.to) +
          flatten({row.slice, row.row, i % back.to[2]}, back.to)] = row.logits[i];
  });
  return all;
}

std::vector<uint16_t> mask_from_logits(const HostTensor& logits, const Geometry& geometry,
                                       const Box& box, const Preprocessing& plan,
                                       const LabelScheme& scheme) {
  const Resizing forward = resizing_for(box.size, geometry.spacing, plan);
  std::vector<uint16_t> mask(volume(geometry.size));
  EchoWindows{forward.to, 1}.slide(logits, {forward.to, forward.from}, 2, scheme.targets.regions,
                                   mask_writer(mask, {{geometry, geometry}, box, plan}, scheme));
  return mask;
}

TEST(Resample, MatchesScikitImage) {
  const std::vector<float> image{0, 1, 0, 4, 2, 2.5};
  const std::vector<float> cubic{0,        0.257109, 0.922691, 0.338618, 0,
                                 2.037492, 1.830115, 1.5,      1.302946, 1.239954,
                                 4,        3.403122, 2.077309, 2.267274, 2.798387};
  EXPECT_THAT(resize_cubic(image, {{1, 2, 3}, {1, 3, 5}}), Pointwise(FloatNear(2e-6), cubic));
  EXPECT_THAT(
      all_logits(HostTensor::of(image, {1, 1, 2, 3}), {{4, 8, 8}, 0.5}, {{1, 2, 3}, {1, 3, 2}}),
      ElementsAre(0.25, 0.25, 1.875, 1.3125, 3.5, 2.375));
}

TEST(Resample, ACoarseAxisTakesTheNearestSlice) {
  EXPECT_THAT(resize_cubic(std::vector<float>{1, 5, 9}, {{3, 1, 1}, {4, 1, 1}, 0}),
              ElementsAre(1, 5, 5, 9));
  EXPECT_EQ(coarse_axis({1, 4, 1}, {5, 1, 1}), 1);
  EXPECT_EQ(coarse_axis({1, 3, 1}, {5, 1, 1}), 0);
  EXPECT_EQ(coarse_axis({4, 4, 1}, {5, 1, 1}), std::nullopt);
}

TEST(Resample, TheHighestLabelWithHalfTheVotesWins) {
  EXPECT_THAT(resize_labels(std::vector<int16_t>{3, 1, -1, -1}, {{1, 1, 4}, {1, 1, 2}}),
              ElementsAre(3, -1));
  EXPECT_THAT(resize_labels(std::vector<int16_t>{1, 2, 3, 4}, {{1, 2, 2}, {1, 1, 1}}),
              ElementsAre(0));
}

TEST(Resample, TheArgMaxLeavesNoHolesAndGivesTiesToTheNearest) {
  const auto vote = [](const std::vector<int16_t>& labels, const Index3& size) {
    return resize_labels(labels, {size, {1, 1, 1}}, segmentation::LabelVote::arg_max).at(0);
  };
  EXPECT_EQ(vote({3, 1}, {1, 1, 2}), 1);
  EXPECT_EQ(vote({1, 4, 3, 2}, {1, 2, 2}), 2);
  EXPECT_EQ(vote({3, 2, 2, 2, 1, 1, 1, 3}, {2, 2, 2}), 1);
}

// A 3x3x3 cube of 2 in a 5x5x5 volume, with a zero at its centre and one at its first corner.
Volume hollow_cube() {
  Volume image{{{{5, 5, 5}}}, 1, std::vector<float>(125)};
  for (int i = 1; i < 27; ++i)
    image.voxels[flatten({1 + i / 9, 1 + i / 3 % 3, 1 + i % 3}, {5, 5, 5})] = i == 13 ? 0 : 2;
  return image;
}

Preprocessed prepared(const Volume& image, const Normalisation& params) {
  return preprocess(image, nonzero_box(image), std::vector<int16_t>(image.voxels.size()),
                    {.channels = {params}});
}

TEST(Preprocess, HolesAreInsideTheMaskAndOnlyItIsNormalised) {
  const auto [image, labels] = prepared(hollow_cube(), {.masked = true});
  EXPECT_EQ(labels.shape(), (Shape{3, 3, 3}));
  EXPECT_EQ(std::ranges::count(as_doubles(labels), -1), 1);
  EXPECT_EQ(as_doubles(labels)[0], -1);
  EXPECT_EQ(as_doubles(image)[0], 0);
  EXPECT_NEAR(as_doubles(image)[13], -5, 1e-6);
  EXPECT_NEAR(as_doubles(image)[1], 0.2, 1e-6);
}

TEST(Preprocess, EachSchemeHasItsRule) {
  using enum Normalisation::Scheme;
  const auto zero_and_two = [](const Normalisation& params) {
    const auto values = as_doubles(prepared(hollow_cube(), params).image);
    return std::array{float(values[0]), float(values[1])};
  };
  EXPECT_THAT(zero_and_two({ct, false, 0.5, 1.5, 1, 0.25}), ElementsAre(-2, 2));
  EXPECT_THAT(zero_and_two({none}), ElementsAre(0, 2));
  EXPECT_THAT(zero_and_two({rescale_to_0_1}), ElementsAre(0, 1));
  EXPECT_THAT(zero_and_two({rgb_to_0_1}), ElementsAre(0, testing::FloatEq(2 / 255.F)));
}

TEST(Preprocess, ConstantAndEmptyImagesBecomeZeros) {
  for (const float value : {0.F, 7.F}) {
    for (const bool masked : {false, true}) {
      EXPECT_THAT(
          as_doubles(
              prepared({{{{2, 3, 4}}}, 1, std::vector(24, value)}, {.masked = masked}).image),
          Each(0));
    }
  }
}

TEST(Preprocess, AMaskReturnsToItsSourceGridWithItsOwnValues) {
  const LabelScheme scheme = LabelScheme::parse({{"background", 0}, {"a", 7}, {"b", 300}}, nullptr);
  std::mt19937 random(7);
  Volume image{{{{5, 6, 7}, {2, 4, 2}}}, 1, std::vector<float>(210)};
  std::vector<int16_t> labels(210);
  std::vector<uint16_t> values(210);
  for (int i = 0; i < 210; ++i) {
    if (const Index3 at = unflatten(i, {5, 6, 7}); at[0] < 1 || at[1] > 3 || at[2] < 2) continue;
    image.voxels[i] = 1;
    labels[i] = int16_t(random() % 3);
    values[i] = uint16_t(scheme.values[labels[i]]);
  }
  Preprocessing plan{.channels = {{}}};
  do {
    plan.spacing = plan.transposed(Vector3{2, 4 / 3.0, 2});
    const Box box = nonzero_box(image);
    const HostTensor resampled = preprocess(image, box, labels, plan).labels;
    const Shape& size = resampled.shape();
    HostTensor logits(DType::f32, {3, size[0], size[1], size[2]});
    for (int i = 0; i < 240; ++i)
      logits.values<float>()[resampled.values<int16_t>()[i] * 240 + i] = 1;
    EXPECT_EQ(mask_from_logits(logits, image.geometry(), box, plan, scheme), values);
  } while (std::ranges::next_permutation(plan.transpose).found);
}

TEST(Preprocess, RegionsArePaintedInOrder) {
  const Json order{2, 1};
  const LabelScheme scheme =
      LabelScheme::parse(Json::parse(R"({"background": 0, "whole": [1, 2], "core": 1})"), &order);
  const HostTensor logits =
      HostTensor::of<float>({-1, 5, 5, 0, /* core: */ -1, -1, 0.1F, 3}, {2, 1, 1, 4});
  EXPECT_THAT(mask_from_logits(logits, {{1, 1, 4}}, {{}, {1, 1, 4}}, {}, scheme),
              ElementsAre(0, 2, 1, 1));
}

TEST(Locations, AreDistinctVoxelsOfTheirClassInUpstreamsNumbers) {
  std::vector<int16_t> labels(1'300'000, 1);
  std::fill_n(labels.begin(), 50'000, 2);
  std::fill_n(labels.begin(), 30, 4);
  std::fill_n(labels.begin(), 20, 5);
  std::fill_n(labels.begin(), 10, -1);
  const auto [voxels, ends] = choose_locations(labels, {6, {{0}, {1}, {2}, {3}, {4}}, false, 5});
  ASSERT_THAT(ends, ElementsAre(13'000, 13'000 + 12'500, 25'500 + 10'000, 35'500 + 10));
  for (size_t list = 0; list < 3; ++list) {
    const std::span own(voxels.begin() + ends[list], voxels.begin() + ends[list + 1]);
    EXPECT_EQ(std::ranges::adjacent_find(own, std::greater_equal<>()), own.end());
    for (const int32_t voxel : own) ASSERT_EQ(labels[voxel], 1 << list);
  }
  EXPECT_THAT(std::vector(voxels.begin(), voxels.begin() + ends[0]), Each(testing::Ge(20)));
}

TEST(SlidingWindow, StartsAreUpstreams) {
  EXPECT_THAT(window_starts(64, 64, 0.5), ElementsAre(0));
  EXPECT_THAT(window_starts(110, 64, 0.5), ElementsAre(0, 23, 46));
  EXPECT_THAT(window_starts(13, 8, 0.5), ElementsAre(0, 2, 5));  // 2.5 rounds to even
}

TEST(SlidingWindow, APointwiseNetworkIsReproducedAtAnySize) {
  std::mt19937 random(8);
  for (const Shape& shape : {Shape{2, 3, 19, 8}, Shape{2, 1, 1, 1}, Shape{2, 9, 7, 30}}) {
    const HostTensor image = test::random_tensor(shape, random);
    const Index3 size{int(shape[1]), int(shape[2]), int(shape[3])};
    const auto result = HostTensor::of(all_logits(image, {{4, 8, 8}, 0.5}, {size, size}));
    EXPECT_TRUE(test::close(as_doubles(result), as_doubles(image), 1e-6));
  }
}

TEST(SlidingWindow, PadsEvenlyAndBlendsByAGaussian) {
  int windows = 0;
  const HostTensor image = HostTensor::of(std::vector<float>(12, 1), {1, 1, 1, 12});
  const auto numbering = [&](HostTensor& window) {
    EXPECT_EQ(window.values<float>()[8], 1);  // one row of padding before it, and two after
    std::ranges::fill(window.values<float>(), float(windows++));
  };
  const std::vector<float> result =
      all_logits(image, {{1, 4, 8}, 0.5, numbering}, {{1, 1, 12}, {1, 1, 12}});
  // Voxel 5 is one from the first window's centre and three from the second's.
  EXPECT_NEAR(result[5], std::exp(-4.5) / (std::exp(-0.5) + std::exp(-4.5)), 1e-7);
}

// The reference blends whole volumes in float64, and then interpolates each voxel alone.
TEST(SlidingWindow, StripsOfAnyHeightGiveTheWholeVolumesLogits) {
  std::mt19937 random(11);
  const auto below = [&](int count) { return int(random() % count); };
  for (int trial = 0; trial < 60; ++trial) {
    Resizing back;
    Index3 patch;
    for (int a = 0; a < 3; ++a)
      back.from[a] = 1 + below(14), back.to[a] = 1 + below(20), patch[a] = 2 + below(6);
    if (trial % 3 == 0) back.coarse_axis = below(3);
    const Index3& size = back.from;
    const HostTensor image = test::random_tensor({1, size[0], size[1], size[2]}, random);
    // Its result depends on the place in the window, so that blending shows.
    const auto place_term = [&](int64_t place) { return float(place % 7); };
    const EchoWindows network{patch, trial % 2 == 0 ? 0.5 : 1, [&](HostTensor& window) {
                                for (int64_t i = 0; float& value : window.values<float>())
                                  value += place_term(i++);
                              }};

    const auto blended = [&](const Index3& at) {
      std::array<std::vector<int>, 3> places;
      for (int a = 0; a < 3; ++a) {
        const int padded = std::max(size[a], patch[a]);
        for (const int start : window_starts(padded, patch[a], network.step))
          places[a].push_back(at[a] + (padded - size[a]) / 2 - start);
      }
      const Index3 counts{int(places[0].size()), int(places[1].size()), int(places[2].size())};
      double sum = 0;
      double total = 0;
      for (int i = 0; i < volume(counts); ++i) {
        Index3 place = unflatten(i, counts);
        double weight = 1;
        for (int a = 0; a < 3; ++a) {
          place[a] = places[a][place[a]];
          weight *= std::exp(-32 * std::pow((place[a] - std::floor(patch[a] / 2.0)) / patch[a], 2));
        }
        if (contains(patch, place))
          sum += weight * place_term(flatten(place, patch)), total += weight;
      }
      return image.values<float>()[flatten(at, size)] + sum / total;
    };
    const std::vector<float> whole = all_logits(image, network, back);
    for (int probe = 0; probe < 30; ++probe) {
      const int voxel = below(int(whole.size()));
      double expected = 0;
      for (int corner = 0; corner < 8; ++corner) {
        Index3 at = unflatten(voxel, back.to);
        double weight = 1;
        for (int a = 0; a < 3; ++a) {
          const double centre = (at[a] + 0.5) * size[a] / back.to[a];
          const double exact = a == back.coarse_axis ? std::floor(centre) : centre - 0.5;
          const double tap = std::floor(exact) + (corner >> a & 1);
          weight *= 1 - std::abs(exact - tap);
          at[a] = std::clamp(int(tap), 0, size[a] - 1);
        }
        expected += weight * blended(at);
      }
      ASSERT_NEAR(whole[voxel], expected, 1e-5) << trial;
    }
    ASSERT_EQ(all_logits(image, network, back, 2 + below(5)), whole) << trial;
  }
}

}  // namespace
}  // namespace ingot::unet
