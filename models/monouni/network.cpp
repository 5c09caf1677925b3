#include "models/monouni/network.h"

#include <cmath>
#include <numeric>

#include "engine/ops/pooling/global_avg_pool.h"

namespace ingot::monouni {
namespace {

constexpr int kImageNetClasses = 1000;

struct Unit {
  int channels;
  int kernel = 3;
  int stride = 1;
  float slope = 0;
  Value residual = {};
};

// The building blocks of Deep Layer Aggregation (Yu et al., 2018).
struct Dla {
  BatchNormOptions norm;  // only says how the batch norms take their statistics

  Value conv_norm(const Scope& conv_scope, const Scope& norm_scope, Value x,
                  const Unit& unit) const {
    const Value sums =
        conv(conv_scope, x,
             {.channels = unit.channels,
              .kernel = {1, unit.kernel, unit.kernel},
              .stride = {1, unit.stride, unit.stride},
              .planar = true,
              .bias = false,
              .stddev = std::sqrt(2 / float(unit.kernel * unit.kernel * unit.channels))});
    return batch_norm(norm_scope, sums,
                      {unit.slope, unit.residual, norm.training, norm.synchronised});
  }
  Value numbered(const Scope& s, Value x, const Unit& unit) const {
    return conv_norm(s / 0, s / 1, x, unit);
  }
  Value named(const Scope& s, Value x, const Unit& unit) const {
    return conv_norm(s / "conv", s / "bn", x, unit);
  }

  Value block(const Scope& s, Value x, Value skip, int stride) const {
    const int channels = skip.type().channels();
    const Value y = conv_norm(s / "conv1", s / "bn1", x, {.channels = channels, .stride = stride});
    return conv_norm(s / "conv2", s / "bn2", y, {.channels = channels, .residual = skip});
  }
  Value project(const Scope& s, Value x, int channels) const {
    if (x.type().channels() == channels) return x;
    return numbered(s / "project", x, {.channels = channels, .kernel = 1, .slope = 1});
  }
  // `pooled` is x at the resolution of the result.
  Value tree(const Scope& s, Value x, Value pooled, int channels,
             std::initializer_list<Value> extra = {}) const {
    const Value first = block(s / "tree1", x, project(s, pooled, channels), x == pooled ? 1 : 2);
    Value joined = concatenate(block(s / "tree2", first, first, 1), first);
    for (const Value& more : extra) joined = concatenate(joined, more);
    return named(s / "root", joined, {.channels = channels, .kernel = 1});
  }
  Value two_trees(const Scope& s, Value x, int channels) const {
    const Value pooled = max_pool(x);
    // Upstream runs this projection and discards the result, so only its running statistics change.
    project(s, pooled, channels);
    const Value first = tree(s / "tree1", x, pooled, channels);
    return tree(s / "tree2", first, first, channels, {pooled, first});
  }

  Value merge(const Scope& s, int step, Value fine, Value coarse) const {
    const Unit unit{fine.type().channels()};
    const Value narrowed = named(s / fmt::format("proj_{}", step), coarse, unit);
    const Value doubled = depthwise_conv_transpose(s / fmt::format("up_{}", step), narrowed);
    return named(s / fmt::format("node_{}", step), concatenate(fine, doubled), unit);
  }
};

Levels dla34(const Scope& scope, Value image, const std::array<int, 6>& channels, const Dla& dla) {
  Value x = dla.numbered(scope / "base_layer", image, {.channels = channels[0], .kernel = 7});
  x = dla.numbered(scope / "level0", x, {channels[0]});
  x = dla.numbered(scope / "level1", x, {.channels = channels[1], .stride = 2});
  Levels levels;
  levels[0] = dla.tree(scope / "level2", x, max_pool(x), channels[2]);
  levels[1] = dla.two_trees(scope / "level3", levels[0], channels[3]);
  levels[2] = dla.two_trees(scope / "level4", levels[1], channels[4]);
  const Value pooled = max_pool(levels[2]);
  levels[3] = dla.tree(scope / "level5", levels[2], pooled, channels[5], {pooled});
  // Never run, but upstream's files hold the classifier.
  conv(scope / "fc", levels[3], {.channels = kImageNetClasses, .planar = true});
  return levels;
}

Value dla_up(const Scope& scope, const Levels& levels, const Dla& dla) {
  Levels merged = levels;
  for (int group = 0; group < 3; ++group) {
    for (int step = 1, finest = 2 - group; step <= group + 1; ++step) {
      merged[finest + step] = dla.merge(scope / fmt::format("ida_{}", group), step,
                                        merged[finest + step - 1], merged[finest + step]);
    }
  }
  return merged.back();
}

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
  // Upstream repeats this RoIAlign for each region. Once for each frame gives the same values.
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

bool is_region_head(std::string_view parameter) {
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
      dla34(scope / "backbone", image, architecture.channels, Dla{norms.of(Part::backbone)});
  const Value feature = dla_up(scope / "feat_up", levels, Dla{norms.of(Part::neck)});
  return {levels, feature,
          heat_head(scope / "heatmap", feature, architecture.head_channels, classes)};
}

// These heads run only on the slots' cells. Upstream runs them on the whole map, which is two
// thirds of its heads' work, and then reads 50 cells.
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
