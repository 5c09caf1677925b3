#include "models/monouni/network.h"

#include "engine/ops/pooling/global_avg_pool.h"

namespace ingot::monouni {
namespace {

constexpr Index3 kThreeByThree{1, 3, 3};
constexpr float kLeak = 0.01F;
constexpr float kBackgroundLogit = -2.19F;  // a score of 0.1
constexpr float kBoxStddev = 0.001F;

Value xavier_conv(const Scope& scope, Value x, int channels, const Index3& kernel = {1, 1, 1}) {
  const auto fans = float(volume(kernel) * (x.type().channels() + channels));
  return conv(scope, x,
              {.channels = channels,
               .kernel = kernel,
               .uniform_init = true,
               .planar = true,
               .stddev = std::sqrt(2 / fans)});
}

Value heat_head(const Scope& scope, Value feature, int hidden, int classes) {
  const Value y = relu(
      conv(scope / 0, feature,
           {.channels = hidden, .kernel = kThreeByThree, .uniform_init = true, .planar = true}));
  return conv(scope / 2, y,
              {.channels = classes,
               .uniform_init = true,
               .planar = true,
               .stddev = 1 / std::sqrt(3 * float(hidden)),
               .initial_bias = kBackgroundLogit});
}

Value joined(std::initializer_list<Value> parts) {
  return std::accumulate(parts.begin() + 1, parts.end(), *parts.begin(), concatenate);
}

Value region_input(Value feature, Value boxes, Value slots, Value views,
                   const Description& description) {
  const kernels::SlotGrid grid = ops::slot_grid(feature.type(), slots.type());
  const auto [left, top, right, bottom] = description.architecture.whole_region;
  std::vector<float> corners;
  for (int i = 0; i < grid.samples; ++i) corners.insert(corners.end(), {left, top, right, bottom});
  // Upstream aligns this one again for each region.
  const Value whole = emit(ops::RoiAlign{}, feature,
                           feature.graph->constant(HostTensor::of(corners, {grid.samples, 1, 4})));
  const Value own = emit(ops::RoiAlign{}, feature, emit(ops::RegionCorners{grid}, boxes, slots));
  return concatenate(
      own, emit(ops::RegionContext{grid, description.classes.count()}, whole, boxes, slots, views));
}

}  // namespace

Part part_of(std::string_view parameter) {
  if (parameter.starts_with("backbone.")) return Part::backbone;
  return parameter.starts_with("feat_up.") ? Part::neck : Part::heads;
}

bool is_of_region_head(std::string_view parameter) {
  const std::string_view head = parameter.substr(0, parameter.find('.'));
  return part_of(parameter) == Part::heads && head != "heatmap" && !head.ends_with("_2d");
}

kernels::SlotGrid grid_of(const Architecture& architecture, int samples) {
  return {samples, architecture.slots, architecture.height / kStride, architecture.width / kStride};
}

Trunk trunk(const Scope& scope, Value image, const Description& description, const Norms& norms) {
  const Architecture& architecture = description.architecture;
  const int classes = description.classes.count();
  // Never read, but upstream's files hold it.
  scope.parameter({"mean_size", {classes, 3}, {3, 1}, TensorType::vector(3 * classes)});
  const Levels levels =
      dla34(scope / "backbone", image, architecture.channels, norms.of(Part::backbone));
  const Value feature = dla_up(scope / "feat_up", levels, norms.of(Part::neck));
  return {levels, feature,
          heat_head(scope / "heatmap", feature, architecture.head_channels, classes)};
}

// Upstream runs these on the whole map, which is two thirds of its heads' work, and reads 50 cells.
Value box_heads(const Scope& scope, Value feature, Value slots, const Description& description) {
  const Value windows = emit(ops::CellWindows{}, feature, slots);
  const auto head = [&](const char* name) {
    const Value y = relu(conv_of_windows(
        scope / name / 0, windows,
        {.channels = description.architecture.head_channels, .stddev = kBoxStddev}));
    return conv(scope / name / 2, y, {.channels = 2, .planar = true, .stddev = kBoxStddev});
  };
  return joined({head("offset_2d"), head("size_2d")});
}

RegionHeads region_heads(const Scope& scope, Value feature, Value slots, Value views,
                         const Description& description, const Norms& norms) {
  const int bins = description.bins.count;
  const Value boxes = box_heads(scope, feature, slots, description);
  const Value input = region_input(feature, boxes, slots, views, description);
  BatchNormOptions norm = norms.of(Part::heads);
  norm.slope = 0;
  norm.slots = slots;

  const auto first = [&](const char* name) {
    return xavier_conv(scope / name / 0, input, description.architecture.head_channels,
                       kThreeByThree);
  };
  const auto of_object = [&](const char* name, int outputs) {
    const Value mean = emit(ops::GlobalAvgPool{}, batch_norm(scope / name / 1, first(name), norm));
    return xavier_conv(scope / name / 4, mean, outputs);
  };
  const auto of_points = [&](const char* name) {
    return xavier_conv(scope / name / 2, leaky_relu(first(name), kLeak), bins);
  };
  const Value attributes = joined(
      {of_object("offset_3d", 2), of_object("size_3d", 3),
       of_object("heading", 2 * kernels::kHeadings),
       xavier_conv(scope / "depth_bin" / 3,
                   emit(ops::GlobalAvgPool{}, leaky_relu(first("depth_bin"), kLeak)), 2 * bins)});
  const Value depths = joined({of_points("vis_depth"), of_points("att_depth"),
                               of_points("vis_depth_uncer"), of_points("att_depth_uncer")});
  return {{ops::slot_grid(feature.type(), slots.type()), description.bins},
          slots,
          views,
          input,
          boxes,
          attributes,
          depths};
}

Value peaks(Value heat, const Description& description, Value after) {
  // In bf16 two neighbours often round to one value, and would give the same object twice.
  const ops::TopKPeaks pick{description.architecture.slots, heat.type().dtype == DType::f32};
  return after ? emit(pick, heat, after) : emit(pick, heat);
}

Value detect(const Scope& scope, const Trunk& trunk, Value views, const Description& description,
             Value slots) {
  if (!slots) slots = peaks(trunk.heat, description);
  const RegionHeads heads = region_heads(scope, trunk.feature, slots, views, description);
  return emit(ops::DecodeObjects{heads.layout}, heads.depths, heads.attributes, heads.boxes, slots,
              views, trunk.heat);
}

}  // namespace ingot::monouni
