#include "engine/ops/diffusion/hints.h"

#include "models/diffusion/sampler.h"

namespace ingot::diffusion {
namespace {

using kernels::ThinPlate;

constexpr int kUnknowns = ThinPlate::kKnots + 3;
using Equations = std::array<std::array<double, kUnknowns + 1>, kUnknowns>;

// Gauss-Jordan elimination, with partial pivoting.
std::array<float, kUnknowns> solved(Equations rows) {
  for (int column = 0; column < kUnknowns; ++column) {
    std::swap(rows[column],
              *std::ranges::max_element(rows.begin() + column, rows.end(), {},
                                        [&](auto& r) { return std::abs(r[column]); }));
    for (int row = 0; row < kUnknowns; ++row) {
      const double factor = row == column ? 0 : rows[row][column] / rows[column][column];
      for (int i = column; i <= kUnknowns; ++i) rows[row][i] -= factor * rows[column][i];
    }
  }
  std::array<float, kUnknowns> solution{};
  for (int i = 0; i < kUnknowns; ++i) solution[i] = float(rows[i][kUnknowns] / rows[i][i]);
  return solution;
}

// Returns one side of a Gaussian kernel, truncated where OpenCV truncates it.
auto gaussian_taps(double stddev) {
  const long reach = std::lround(8 * stddev + 1) / 2;
  decltype(kernels::LineFilter::wide) taps{};
  float total = -1;
  for (int i = 0; i <= reach; ++i)
    total += 2 * (taps.at(i) = float(std::exp(-i * i / (2 * stddev * stddev))));
  for (float& tap : taps) tap /= total;
  return taps;
}

}  // namespace

ThinPlate thin_plate(const std::array<float, 2>& places, const std::array<float, 2>& offsets) {
  constexpr int kKnots = ThinPlate::kKnots;
  ThinPlate plate{{places[0] + offsets[0], places[1] + offsets[1]}, {}, {}};
  Equations rows{};
  for (int i = 0; i < kKnots; ++i) {
    const std::array<float, 3> terms{1, plate.knot(i, 0), plate.knot(i, 1)};
    for (int j = 0; j < kKnots; ++j) rows[i][j] = plate.bending(j, terms[1], terms[2]);
    for (int j = 0; j < 3; ++j) rows[i][kKnots + j] = rows[kKnots + j][i] = terms[j];
    rows[i][kUnknowns] = i < 4 ? 0 : -offsets[i - 4];
  }
  const auto solution = solved(rows);
  std::copy_n(solution.begin(), kKnots, plate.weights.begin());
  std::copy_n(solution.begin() + kKnots, 3, plate.affine.begin());
  return plate;
}

kernels::LineFilter line_filter(double stddev) {
  return {gaussian_taps(stddev), gaussian_taps(3.5 * stddev)};
}

kernels::DiffusionSample draw_sample(const kernels::SampleKey& key) {
  kernels::Random random = key.stream(kernels::Use::distortion);
  const kernels::LineFilter filter = line_filter(0.3 + 0.1 * random.below(3));
  const auto hundredths = [&](float low, float high) {
    return std::array{std::round(random.uniform(low, high)) / 100,
                      std::round(random.uniform(low, high)) / 100};
  };
  while (true) {
    const std::array places = hundredths(30, 70);
    const std::array offsets = hundredths(-25, 25);
    if (std::abs(places[0] + offsets[0] - places[1] - offsets[1]) > 0.005F)
      return {{}, {}, {}, thin_plate(places, offsets), filter};
  }
}

std::vector<std::byte> grey_bytes(const Picture& picture) {
  std::vector<std::byte> bytes(picture.pixels.size());
  std::ranges::transform(picture.pixels, bytes.begin(), [](const Colour& pixel) {
    return std::byte{kernels::grey_of(pixel.data())};
  });
  return bytes;
}

Picture shrunk_for_lines(Picture picture, int largest_side) {
  const int shorter = std::min(picture.width, picture.height);
  if (largest_side == 0 || shorter <= largest_side) return picture;
  return block_means(picture, ceil_div(shorter, largest_side));
}

Hints make_hints(Value samples, Value bytes, const HintParams& params, int64_t capacity) {
  const Value lines = params.draws_lines ? emit(ops::XdogLines{capacity}, samples, bytes) : bytes;
  const Value references =
      params.warps ? emit(ops::WarpReferences{capacity}, samples, bytes) : bytes;
  const Value hints = emit(ops::ResizePairs{params.size}, samples, bytes, lines, references);
  return {hints, emit(ops::ExtraResult{hints.type().with_channels(kernels::kColours)}, hints)};
}

}  // namespace ingot::diffusion
