#include "models/segmentation/device_image.h"

#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using segmentation::DeviceImage;
using segmentation::Resizing;

// The interpolating cubic spline's weight for a sample at a distance, from its closed form.
double cardinal_spline(double distance) {
  double sum = 0;
  for (int knot = int(std::floor(distance)) - 1; knot <= distance + 2; ++knot) {
    const double t = std::abs(distance - knot);
    const double basis = t < 1 ? 2. / 3 - t * t + t * t * t / 2 : std::pow(2 - t, 3) / 6;
    sum += std::sqrt(3.) * std::pow(std::sqrt(3.) - 2, std::abs(knot)) * basis;
  }
  return sum;
}

// Returns the weight of each source voxel along one axis in result j.
std::vector<double> resizing_weights(const Resizing& resizing, int axis, int j) {
  const int from = resizing.from[axis];
  const double point = (j + 0.5) * from / resizing.to[axis] - 0.5;
  std::vector<double> weights(from);
  if (axis == resizing.coarse_axis) {
    weights[int(point + 0.5 + 1e-9)] = 1;
    return weights;
  }
  for (int i = -20; i < from + 20; ++i)
    weights[std::clamp(i, 0, from - 1)] += cardinal_spline(point - i);
  return weights;
}

std::vector<double> resized_by_plain_sums(std::span<const float> image, const Resizing& resizing) {
  std::vector<double> result;
  for (int64_t voxel = 0; voxel < volume(resizing.to); ++voxel) {
    std::array<std::vector<double>, 3> weights;
    for (int a = 0; a < 3; ++a)
      weights[a] = resizing_weights(resizing, a, unflatten(voxel, resizing.to)[a]);
    double sum = 0, lowest = HUGE_VAL, highest = -HUGE_VAL;
    for (int64_t i = 0; i < std::ssize(image); ++i) {
      const Index3 at = unflatten(i, resizing.from);
      sum += image[i] * weights[0][at[0]] * weights[1][at[1]] * weights[2][at[2]];
      if (const auto coarse = resizing.coarse_axis; coarse && weights[*coarse][at[*coarse]] == 0)
        continue;
      lowest = std::min<double>(lowest, image[i]), highest = std::max<double>(highest, image[i]);
    }
    result.push_back(std::clamp(sum, lowest, highest));
  }
  return result;
}

class DeviceImages : public OnEveryTarget {
 protected:
  static std::vector<double> values_of(const DeviceImage& image, const Index3& size) {
    std::vector<float> values(volume(size));
    image.download(values);
    return {values.begin(), values.end()};
  }

  std::mt19937 random_{5};
};

TEST_P(DeviceImages, ResizeAsPlainSumsDo) {
  for (int trial = 0; trial < 16; ++trial) {
    Resizing resizing{};
    for (int a = 0; a < 3; ++a)
      resizing.from[a] = 1 + int(random_() % 7), resizing.to[a] = 1 + int(random_() % 7);
    resizing.from[trial % 3] += trial % 2 * 30;
    if (trial % 4 < 3) resizing.coarse_axis = trial % 4;
    const HostTensor source = random_tensor({volume(resizing.from)}, random_);
    DeviceImage image(*runtime_.device, source.values<float>(), resizing.from);
    image.resize(resizing);
    EXPECT_TRUE(close(values_of(image, resizing.to),
                      resized_by_plain_sums(source.values<float>(), resizing), 1e-6))
        << "trial " << trial;
  }
}

TEST_P(DeviceImages, AConstantLineStaysExact) {
  std::vector<float> source(3300);  // more lines than a thread block takes
  std::vector<double> expected;
  for (int line = 0; line < 1100; ++line) {
    std::fill_n(source.begin() + 3L * line, 3, 0.1F * float(line));
    expected.insert(expected.end(), 5, 0.1F * float(line));
  }
  DeviceImage image(*runtime_.device, source, {1, 1100, 3});
  image.resize({{1, 1100, 3}, {1, 1100, 5}});
  EXPECT_EQ(values_of(image, {1, 1100, 5}), expected);
}

TEST_P(DeviceImages, SummariseAndRescaleOnlyInsideTheMask) {
  DeviceImage image(*runtime_.device, std::vector<float>{-50, 1, 2, 9, 70}, {1, 1, 5});
  image.set_mask(std::vector<int16_t>{-1, 0, 3, 0, -1});
  const auto [count, sum, squares, lowest, highest] = image.summarise(2);
  EXPECT_EQ((std::vector<double>{count, sum, squares, lowest, highest}),
            (std::vector<double>{3, 6, 50, 1, 9}));
  image.rescale({.offset = 1, .divisor = 2, .highest = 5});
  EXPECT_EQ(values_of(image, {1, 1, 5}), (std::vector<double>{-50, 0, 0.5, 2, 70}));
}

INGOT_ON_EVERY_TARGET(DeviceImages);

}  // namespace
}  // namespace ingot::test
