#include "models/segmentation/sliding_windows.h"

#include <gmock/gmock.h>

#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

// Each member adds a term that depends on the place in the window, so that blending and mirroring
// show. All of its values are exact in bf16.
struct WindowTrial {
  Index3 size, patch, result_size;
  int outputs, members;
  HostTensor image;
  SlidingWindowParams params;

  explicit WindowTrial(std::mt19937& random) {
    const auto below = [&](int count) { return int(random() % count); };
    outputs = std::array{1, 3, 11}[below(3)];
    members = 1 + below(2);
    params = {.step = below(2) == 0 ? 0.5 : 1,
              .mirror_axes = unsigned(below(8)),
              .lateral_axis = below(3),
              .opposite = std::vector<int32_t>(outputs),
              .regions = below(3) == 0,
              .gives_logits = true};
    std::iota(params.opposite.begin(), params.opposite.end(), 0);
    if (below(2) == 0) std::swap(params.opposite.front(), params.opposite.back());
    for (int a = 0; a < 3; ++a) {
      size[a] = 1 + below(7), patch[a] = 2 + below(4), result_size[a] = 1 + below(8);
      std::vector<int> lows(result_size[a]);
      for (int& low : lows) low = below(size[a]);
      std::ranges::sort(lows);
      for (const int low : lows)
        params.taps[a].push_back({low, std::min(low + 1, size[a] - 1), float(below(4)) / 4});
    }
    image = HostTensor(DType::f32, {outputs, size[0], size[1], size[2]});
    for (float& value : image.values<float>()) value = float(below(41) - 26);
  }

  static float term(int member, int64_t place) { return float((place + member) % 7); }

  double blended(const Index3& at, int output) const {
    std::array<std::vector<int>, 3> places;
    for (int a = 0; a < 3; ++a) {
      const int padded = std::max(size[a], patch[a]);
      for (const int start : window_starts(padded, patch[a], params.step))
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
      for (int pass = 0; pass < 8 * members && contains(patch, place); ++pass) {
        const unsigned axes = pass % 8;
        if ((axes & ~params.mirror_axes) != 0) continue;
        const int source =
            (axes >> params.lateral_axis & 1U) != 0 ? params.opposite[output] : output;
        sum += weight * (image.values<float>()[source * volume(size) + flatten(at, size)] +
                         term(pass / 8, flatten(mirrored(place, patch, axes), patch)));
        total += weight;
      }
    }
    return sum / total;
  }

  double expected(const Index3& voxel, int output) const {
    double sum = 0;
    for (int corner = 0; corner < 8; ++corner) {
      Index3 at{};
      double weight = 1;
      for (int a = 0; a < 3; ++a) {
        const auto [low, high, share] = params.taps[a][voxel[a]];
        at[a] = (corner >> a & 1) != 0 ? high : low;
        weight *= (corner >> a & 1) != 0 ? share : 1 - share;
      }
      sum += weight * blended(at, output);
    }
    return sum;
  }

  struct Result {
    std::vector<float> logits;  // [voxels, outputs]
    std::vector<int16_t> winners;
    std::vector<double> progress;
  };

  Result run(Runtime& runtime, int batch, int strip_rows) const {
    const auto type = TensorType::activation(runtime.dtype, batch, patch, outputs);
    WindowNetwork network{{*runtime.device, type}, {*runtime.device, type}, {}};
    for (int member = 0; member < members; ++member) {
      network.members.emplace_back([&, member] {
        HostTensor values = network.input.download();
        for (int64_t i = 0; float& value : values.values<float>())
          value += term(member, i++ / outputs % volume(patch));
        network.logits.upload(values);
      });
    }
    SlidingWindowParams own = params;
    own.strip_rows = strip_rows;
    Result result{std::vector(volume(result_size) * outputs, NAN),
                  std::vector<int16_t>(volume(result_size), 99),
                  {}};
    const auto keep = [&](const LabelledRow& row) {
      const int64_t first = flatten({row.slice, row.row, 0}, result_size);
      std::ranges::copy(row.winners, &result.winners[first]);
      for (int i = 0; i < std::ssize(row.logits); ++i)
        result.logits[(first + i % result_size[2]) * outputs + i / result_size[2]] = row.logits[i];
    };
    slide_windows(image, network, own, *runtime.device, keep,
                  [&](double done) { result.progress.push_back(done); });
    return result;
  }
};

class SlidingWindows : public OnEveryTarget {};

TEST_P(SlidingWindows, MatchTheirDefinitionInAnyBatchesAndStrips) {
  std::mt19937 random(5);
  for (int round = 0; round < 12; ++round) {
    const WindowTrial trial(random);
    const auto whole = trial.run(runtime_, 8, 100);
    for (int probe = 0; probe < 12; ++probe) {
      const int i = int(random() % whole.logits.size());
      ASSERT_NEAR(
          whole.logits[i],
          trial.expected(unflatten(i / trial.outputs, trial.result_size), i % trial.outputs), 1e-4)
          << round;
    }
    for (size_t voxel = 0; voxel < whole.winners.size(); ++voxel) {
      const auto own = std::span(whole.logits).subspan(voxel * trial.outputs, trial.outputs);
      const auto last_positive =
          std::find_if(own.rbegin(), own.rend(), [](float x) { return x > 0; });
      ASSERT_EQ(whole.winners[voxel], trial.params.regions
                                          ? own.rend() - last_positive - 1
                                          : std::ranges::max_element(own) - own.begin());
    }

    const auto cut = trial.run(runtime_, 1 + int(random() % 5), 2 + int(random() % 3));
    ASSERT_EQ(cut.logits, whole.logits) << round;
    ASSERT_EQ(cut.winners, whole.winners) << round;
    EXPECT_TRUE(std::ranges::is_sorted(cut.progress));
    EXPECT_EQ(cut.progress.back(), 1);
  }
}

TEST_P(SlidingWindows, MarkWhatIsNotANumber) {
  std::mt19937 random(6);
  WindowTrial trial(random);
  std::ranges::fill(trial.image.values<float>().last(volume(trial.size)), NAN);
  EXPECT_THAT(trial.run(runtime_, 4, 100).winners, testing::Each(kernels::LabelRing::kUndefined));
}

TEST_P(SlidingWindows, SpreadLabelsOverChannels) {
  std::mt19937 random(8);
  WindowTrial spread(random);
  while (spread.outputs != 11) spread = WindowTrial(random);
  WindowTrial packed = spread;
  packed.params.one_hot_classes = 10;
  packed.image = HostTensor(DType::f32, {2, spread.size[0], spread.size[1], spread.size[2]});
  const int64_t voxels = volume(spread.size);
  for (int64_t i = 0; i < voxels; ++i) {
    const int label = int(random() % 11);
    packed.image.values<float>()[i] = spread.image.values<float>()[i];
    packed.image.values<float>()[voxels + i] = float(label);
    for (int c = 1; c < 11; ++c) spread.image.values<float>()[c * voxels + i] = float(c == label);
  }
  EXPECT_EQ(packed.run(runtime_, 4, 100).logits, spread.run(runtime_, 4, 100).logits);
}

INGOT_ON_EVERY_TARGET(SlidingWindows);

}  // namespace
}  // namespace ingot::test
