// CoordConv's channels, and the decoding of heat maps to points, as kernels/landmarks/heat_maps.h
// defines them.
#include "engine/ops/landmarks/heat_maps.h"
#include "models/onnx/translator.h"

namespace ingot::exporting {
namespace {

using kernels::MapMoment;

// Returns the channels from `first` up to `end` of the coordinate grid, as [1, channels, height,
// width]. The grid's channels are y, x and the distance from the centre.
Name grid_constant(OnnxFile& file, const TensorType& maps, int first, int end) {
  const kernels::MapGrid grid = ops::grid_of(maps);
  std::vector<float> values;
  for (int channel = first; channel < end; ++channel) {
    for (int row = 0; row < grid.height * grid.width; ++row) {
      const auto [x, y] = grid.at(row);
      values.push_back(std::array{y, x, std::sqrt((x * x + y * y) / 2)}[channel]);
    }
  }
  return file.constant(HostTensor::of(values, {1, end - first, grid.height, grid.width}),
                       fmt::format("grid_{}x{}_{}_{}", grid.height, grid.width, first, end));
}

}  // namespace

Name coordinate_channels(Translator& translator, Value y) {
  OnnxFile& file = translator.file();
  const Name x = translator(y.input(0));
  const Name batch = file.node(
      "Concat", {file.node("Shape", {x}, {{"end", 1}}), file.integers({1, 1, 1})}, {{"axis", 0}});
  Name plain = file.node("Expand", {grid_constant(file, y.type(), 0, 3), batch});
  const std::optional<float> threshold = made_by<ops::CoordChannels>(y)->threshold;
  if (!threshold) return plain;
  const int64_t channels = y.input(0).type().channels();
  const Name gate = slice_channels(file, x, channels - 1, channels);
  const Name gated = file.node("Where", {file.node("Greater", {gate, file.scalar(*threshold)}),
                                         grid_constant(file, y.type(), 0, 2), file.scalar(0)});
  return file.node("Concat", {plain, gated}, {{"axis", 1}});
}

void add_landmark_outputs(Translator& translator, Value moments) {
  OnnxFile& file = translator.file();
  const auto times = [&](const Name& a, const Name& b) { return file.node("Mul", {a, b}); };
  const auto sum = [&](const Name& x) {
    return file.node("ReduceSum", {x, file.integers({2, 3})});
  };
  const size_t factors = moments.node().inputs.size();
  Name map = translator(moments.input(0));
  if (factors > 1) map = times(map, translator(moments.input(1)));
  if (factors > 2) map = times(map, translator.biased(moments.input(2), moments.input(3)));

  const Name mass = sum(map);
  const Name empty = file.node("Less", {mass, file.scalar(MapMoment::kMinMass)});
  const Name p =
      times(map, file.node("Where", {empty, file.scalar(0), file.node("Reciprocal", {mass})}));
  const TensorType& maps = moments.input(0).type();
  const std::array grid{grid_constant(file, maps, 1, 2), grid_constant(file, maps, 0, 1)};
  std::vector<Name> mean, offset;
  for (const Name& along : grid) {
    mean.push_back(sum(times(p, along)));
    offset.push_back(file.node("Sub", {along, mean.back()}));
  }
  const auto moment = [&](int a, int b) { return sum(times(times(p, offset[a]), offset[b])); };
  const auto joined = [&](const std::vector<Name>& parts, const Shape& shape) {
    return reshape(file, file.node("Concat", parts, {{"axis", 2}}), shape);
  };

  const int64_t count = maps.channels();
  file.output("points", joined(mean, {0, count, 2}), {"batch", count, 2});
  const Name across = moment(0, 1);
  file.output("covariances", joined({moment(0, 0), across, across, moment(1, 1)}, {0, count, 2, 2}),
              {"batch", count, 2, 2});
}

NamedTensors landmark_outputs(const HostTensor& moments) {
  const int64_t count = moments.shape().back();
  std::vector<float> points, covariances;
  for (int64_t i = 0; i < count; ++i) {
    const auto moment = [&](int row) { return moments.values<float>()[row * count + i]; };
    for (const int row : {MapMoment::kX, MapMoment::kY}) points.push_back(moment(row));
    for (const int row : {MapMoment::kXX, MapMoment::kXY, MapMoment::kXY, MapMoment::kYY})
      covariances.push_back(moment(row));
  }
  return {{"points", HostTensor::of(points, {1, count, 2})},
          {"covariances", HostTensor::of(covariances, {1, count, 2, 2})}};
}

}  // namespace ingot::exporting
