// Each expected figure is worked out by hand from the metric's definition.
#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "models/monouni/scores.h"

namespace ingot::test {
namespace {

using monouni::EvalFrame;
using monouni::Space;

// Cars with different numbers do not touch, in any space.
RoadObject car_number(int number, float score = 1) {
  const auto at = float(number);
  return {0, 0, 0, 0, {200 * at, 0, 200 * at + 100, 50}, 1.5F, 2, 4, {10 * at, 1, 30}, 0, score};
}

EvalFrame all_found(int count) {
  EvalFrame frame;
  for (int i = 0; i < count; ++i) {
    frame.ground_truth.push_back(car_number(i));
    frame.detections.push_back(car_number(i, 0.9F - float(i) / 1000));
  }
  return frame;
}

double average_of(const EvalFrame& frame, Space space = Space::volume,
                  const monouni::Difficulty& difficulty = monouni::kModerate,
                  double overlap = 0.7) {
  return monouni::kitti_precision({&frame, 1}, {0, space, overlap, difficulty}).average;
}

TEST(Overlaps, AreThoseOfTurnedBoxes) {
  const RoadObject a = car_number(0);
  RoadObject b = a;
  b.box = {50, 0, 150, 50};
  b.yaw = std::numbers::pi_v<float> / 2;
  b.foot.y += 0.5F;
  EXPECT_NEAR(overlap(Space::image, a, b), 1 / 3.0, 1e-6);
  EXPECT_NEAR(overlap(Space::from_above, a, b), 4 / 12.0, 1e-6);
  EXPECT_NEAR(overlap(Space::volume, a, b), 4 / 20.0, 1e-6);
  b.foot.y += 2;
  EXPECT_EQ(overlap(Space::volume, a, b), 0);
}

TEST(Overlaps, FromAboveAgreeWithCountingPoints) {
  std::mt19937 random(3);
  const auto uniform = [&](float low, float high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const auto covers = [](const RoadObject& o, double x, double z) {
    x -= o.foot.x, z -= o.foot.z;
    return std::abs(std::cos(o.yaw) * x - std::sin(o.yaw) * z) < o.length / 2 &&
           std::abs(std::sin(o.yaw) * x + std::cos(o.yaw) * z) < o.width / 2;
  };
  for (int trial = 0; trial < 20; ++trial) {
    std::array pair{car_number(0), car_number(0)};
    for (RoadObject& o : pair)
      o.foot = {uniform(-1, 1), 1, uniform(-1, 1)}, o.yaw = uniform(-4, 4),
      o.length = uniform(1, 5);
    double both = 0;
    double either = 0;
    for (int i = 0; i < 200 * 200; ++i) {
      const auto [row, column] = std::div(i, 200);
      const int count = covers(pair[0], column / 25.0 - 4, row / 25.0 - 4) +
                        covers(pair[1], column / 25.0 - 4, row / 25.0 - 4);
      both += count == 2;
      either += count > 0;
    }
    EXPECT_NEAR(overlap(Space::from_above, pair[0], pair[1]), both / either, 0.01);
  }
}

TEST(KittiPrecision, APerfectDetectorNeeds41ObjectsToScore100) {
  for (const Space space : {Space::image, Space::from_above, Space::volume}) {
    for (int count = 1; count <= 130; ++count)
      EXPECT_NEAR(average_of(all_found(count), space), count > 40 ? 100 : 2.5 * (count - 1), 1e-9)
          << count;
  }
  EXPECT_TRUE(std::isnan(average_of({})));
}

TEST(KittiPrecision, MissesCutTheCurveAndMisfiresLowerIt) {
  EvalFrame half = all_found(80);
  half.detections.resize(40);
  EXPECT_NEAR(average_of(half), 50, 1e-9);

  // The cuts have precisions of 1, 1, 3/4, 4/5 and 5/6, and the first does not count.
  EvalFrame frame = all_found(5);
  frame.detections.push_back(car_number(9, 0.8985F));
  EXPECT_NEAR(average_of(frame), 2.5 * (1 + 3 * 5 / 6.0), 1e-9);
  frame.detections.back() = car_number(0, 0.8985F);  // a second box on one car
  EXPECT_NEAR(average_of(frame), 2.5 * (1 + 3 * 5 / 6.0), 1e-9);
  frame.detections.back().class_id = 1;
  EXPECT_NEAR(average_of(frame), 10, 1e-9);
}

TEST(KittiPrecision, OfAResampleIsThatOfItsFramesRepeated) {
  std::mt19937 random(5);
  std::vector<EvalFrame> frames(12);
  for (EvalFrame& frame : frames) {
    for (int i = 0; i < 8; ++i) {
      frame.ground_truth.push_back(car_number(i));
      frame.ground_truth.back().occlusion = float(random() % 3);
      frame.detections.push_back(car_number(int(random() % 10), float(random() % 20) / 20));
    }
  }
  const monouni::Matching matching{0, Space::volume, 0.7, monouni::kModerate};
  const Statistic resampled = monouni::resampled_precision(frames, matching);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<int> draws;
    std::vector<EvalFrame> repeated;
    for (const EvalFrame& frame : frames)
      repeated.insert(repeated.end(), draws.emplace_back(random() % 3), frame);
    EXPECT_NEAR(resampled(draws), monouni::kitti_precision(repeated, matching).average, 1e-9);
    EXPECT_GT(resampled(draws), 5);
  }
}

TEST(KittiPrecision, WhatIsIgnoredIsNeitherRightNorWrong) {
  EvalFrame frame = all_found(5);
  frame.ground_truth[0].occlusion = 2;
  frame.ground_truth[1].truncation = 0.2F;
  EXPECT_NEAR(average_of(frame, Space::volume, monouni::kEasy), 5, 1e-9);
  EXPECT_NEAR(average_of(frame, Space::volume, monouni::kModerate), 7.5, 1e-9);
  EXPECT_NEAR(average_of(frame, Space::volume, monouni::kHard), 10, 1e-9);

  frame = all_found(5);
  frame.detections.push_back(car_number(9, 0.99F));
  frame.unlabelled.push_back({1820, 0, 2000, 50});
  EXPECT_NEAR(average_of(frame, Space::image), 10, 1e-9);
  EXPECT_NEAR(average_of(frame, Space::volume), 10 * 5 / 6.0, 1e-9);
  frame.detections.back().box.bottom = 24;
  EXPECT_NEAR(average_of(frame, Space::volume), 10, 1e-9);
  // A short one of any class takes a truth from a lower score, which then gives no cut.
  frame.detections.back().class_id = 3;
  frame.detections.back().foot = frame.ground_truth[2].foot;
  EXPECT_NEAR(average_of(frame, Space::volume), 7.5, 1e-9);
}

TEST(KittiPrecision, AMatchMustExceedItsOverlapAndAosWeighsItsAngle) {
  EvalFrame frame = all_found(41);
  for (RoadObject& detections : frame.detections)
    detections.box.right -= 50, detections.alpha = std::numbers::pi_v<float> / 3;
  EXPECT_EQ(average_of(frame, Space::image, monouni::kModerate, 0.5), 0);
  const auto [average, orientation] =
      monouni::kitti_precision({&frame, 1}, {0, Space::image, 0.49, monouni::kModerate});
  EXPECT_NEAR(average, 100, 1e-9);
  EXPECT_NEAR(orientation, 75, 1e-4);
}

TEST(CocoPrecision, FollowsTheCurveInEachMode) {
  using monouni::Recalls;
  const auto metrics = [](const EvalFrame& frame, Recalls recalls = Recalls::hundred_and_one) {
    return monouni::coco_metrics({&frame, 1}, std::array{0, 1, 2}, recalls);
  };
  EvalFrame frame = all_found(4);
  frame.pixels = 1e6;
  EXPECT_EQ(metrics(frame).at("mAP_0.5_0.95"), 100);
  EXPECT_EQ(metrics(frame).at("mAP_small"), 100);
  EXPECT_TRUE(std::isnan(metrics(frame).at("mAP_large").get<double>()));

  // Right, wrong, right, right: the precisions at the hits are 1, 2/3 and 3/4.
  frame.detections[1].box = car_number(9).box;
  EXPECT_NEAR(metrics(frame, Recalls::all).at("mAP_0.5"), 100 * (1 + 2 / 3.0 + 0.75) / 4, 1e-9);
  EXPECT_NEAR(metrics(frame, Recalls::eleven).at("mAP_0.5"), 100 * (3 + 5 * 0.75) / 11, 1e-9);
  EXPECT_NEAR(metrics(frame).at("mAP_0.5"), 100 * (26 + 50 * 0.75) / 101, 1e-9);

  // An overlap of 0.72 passes five thresholds, and a class that is never found stays in the mean.
  frame = all_found(2);
  frame.pixels = 1e6;
  frame.ground_truth[1].class_id = 1;
  frame.detections[0].box.right = 72;
  EXPECT_NEAR(metrics(frame).at("mAP_0.5_0.95"), 25, 1e-9);
  EXPECT_NEAR(metrics(frame).at("mAP_0.5_0.95_weighted"), 50 * 3 / 7.25, 1e-9);

  // A large detection is no misfire among the small.
  frame = all_found(2);
  frame.pixels = 1e6;
  frame.detections.insert(frame.detections.begin(), car_number(9));
  frame.detections[0].box.bottom = 2000;
  EXPECT_EQ(metrics(frame).at("mAP_small"), 100);
  EXPECT_NEAR(metrics(frame).at("mAP_0.5"), 100 * 2 / 3.0, 1e-9);
}

}  // namespace
}  // namespace ingot::test
