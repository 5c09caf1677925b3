#include "models/monouni/dla.h"

#include <cmath>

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

struct Dla {
  BatchNormOptions norm;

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
  // `pooled` is x at the size of the result.
  Value tree(const Scope& s, Value x, Value pooled, int channels,
             std::initializer_list<Value> extra = {}) const {
    const Value first = block(s / "tree1", x, project(s, pooled, channels), x == pooled ? 1 : 2);
    Value joined = concatenate(block(s / "tree2", first, first, 1), first);
    for (const Value& more : extra) joined = concatenate(joined, more);
    return named(s / "root", joined, {.channels = channels, .kernel = 1});
  }
  Value two_trees(const Scope& s, Value x, int channels) const {
    const Value pooled = max_pool(x);
    project(s, pooled, channels);  // upstream discards it, and so only its statistics move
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

}  // namespace

Levels dla34(const Scope& scope, Value image, const std::array<int, 6>& channels,
             const BatchNormOptions& norm) {
  const Dla dla{norm};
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

Value dla_up(const Scope& scope, const Levels& levels, const BatchNormOptions& norm) {
  const Dla dla{norm};
  Levels merged = levels;
  for (int group = 0; group < 3; ++group) {
    for (int step = 1, finest = 2 - group; step <= group + 1; ++step) {
      merged[finest + step] = dla.merge(scope / fmt::format("ida_{}", group), step,
                                        merged[finest + step - 1], merged[finest + step]);
    }
  }
  return merged.back();
}

}  // namespace ingot::monouni
