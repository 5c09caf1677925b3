#include "models/star/network.h"

#include "engine/ops/conv/convolution.h"
#include "engine/ops/landmarks/heat_maps.h"
#include "layers/blocks.h"
#include "models/model_file.h"

namespace ingot::star {
namespace {

constexpr float kBoundaryThreshold = 0.05F;

// The fixed 1x1 convolution that sums, for each landmark, the maps of the edges that it lies on. A
// landmark that lies on no edge gets a bias of 1.
struct EdgesToPoints {
  HostTensor weight, bias;

  EdgesToPoints(const Scheme& scheme, const Shape& shape)
      : weight(DType::f32, shape), bias(HostTensor::of(std::vector(scheme.count, 1.F))) {
    for (size_t edge = 0; edge < scheme.edges.size(); ++edge) {
      for (const int point : scheme.edges[edge]) {
        weight.values<float>()[point * scheme.edges.size() + edge] = 1;
        bias.values<float>()[point] = 0;
      }
    }
  }
};

Value conv2d(const Scope& s, Value x, int channels, int kernel = 1, int stride = 1) {
  return conv(s / "conv", x,
              {.channels = channels,
               .kernel = {1, kernel, kernel},
               .stride = {1, stride, stride},
               .uniform_init = true,
               .planar = true});
}

struct Hourglasses {
  const Architecture& shape;
  const Scheme& scheme;
  const ProcessGroup* training;

  Value bn_relu(const Scope& s, Value x) const {
    return batch_norm(s, x,
                      {.slope = 0, .training = training != nullptr, .synchronised = training});
  }

  Value residual(const Scope& s, Value x, int channels) const {
    // Upstream's weights include the projection even where the block does not use it.
    const Value projected = conv2d(s / "skip_layer", x, channels);
    Value y = conv2d(s / "conv1", bn_relu(s / "bn1", x), channels / 2);
    y = conv2d(s / "conv2", bn_relu(s / "bn2", y), channels / 2, 3);
    y = conv2d(s / "conv3", bn_relu(s / "bn3", y), channels);
    return add_convolved(x.type().channels() == channels ? x : projected, {&y, 1});
  }

  Value hourglass(const Scope& s, Value x, int levels) const {
    // Build the low branch first. The pool's gradient then comes last in the backward pass, and its
    // kernel can add the other branch's gradient.
    Value low = residual(s / "low1", max_pool(x), shape.channels);
    low = levels > 1 ? hourglass(s / "low2", low, levels - 1)
                     : residual(s / "low2", low, shape.channels);
    low = residual(s / "low3", low, shape.channels);
    return add_upsampled(residual(s / "up1", x, shape.channels), low);
  }

  // Appends CoordConv's channels. After the first stack there are two more, which are masked by the
  // previous stack's last heat map.
  static Value with_coordinates(Value x, Value previous_heat = {}) {
    return concatenate(x, previous_heat
                              ? emit(ops::CoordChannels{kBoundaryThreshold}, previous_heat)
                              : emit(ops::CoordChannels{}, x));
  }

  Value stem(const Scope& s, Value image) const {
    Value x = conv2d(s / 0, shape.coordinates ? with_coordinates(image) : image, shape.channels / 4,
                     7, 2);
    x = residual(s / 1, bn_relu(s / 0 / "bn", x), shape.channels / 2);
    x = residual(s / 3, max_pool(x), shape.channels / 2);
    return residual(s / 4, x, shape.channels);
  }

  Value fused_moments(const StackOutputs& maps) const {
    if (!maps.points) return emit(ops::MapMoments{}, maps.heat);
    if (!maps.edges) return emit(ops::MapMoments{}, maps.heat, maps.points);
    Graph& graph = *maps.heat.graph;
    const auto type = TensorType::filter(maps.edges.type().dtype, scheme.count, {1, 1, 1},
                                         maps.edges.type().channels());
    const EdgesToPoints spread(scheme, type.shape);
    const Value attention =
        emit(ops::Conv{}, maps.edges, graph.read(Variable::constant(spread.weight, type)));
    return emit(ops::MapMoments{}, maps.heat, maps.points, attention,
                graph.constant(spread.bias, Layout::channels));
  }

  void build(const Scope& s, Value image,
             const std::function<void(int, const StackOutputs&)>& each) const {
    Value x = stem(s / "pre", image);
    StackOutputs out;
    for (int i = 0; i < shape.stacks; ++i) {
      out.input = x;
      if (shape.coordinates)
        x = conv2d(s / "hgs" / i / "coordconv", with_coordinates(x, out.heat), shape.channels);
      out.hourglass = hourglass(s / "hgs" / i, x, shape.levels);
      const Scope tail = s / "features" / i;
      const Value features = bn_relu(
          tail / 1 / "bn",
          conv2d(tail / 1, residual(tail / 0, out.hourglass, shape.channels), shape.channels));
      out.heat =
          leaky_relu(instance_norm(conv2d(s / "out_heatmaps" / i, features, scheme.count)), 0);
      if (shape.attention)
        out.points = sigmoid(conv2d(s / "out_pointmaps" / i, features, scheme.count));
      if (shape.attention && !scheme.edges.empty())
        out.edges = sigmoid(conv2d(s / "out_edgemaps" / i, features, int(scheme.edges.size())));
      out.moments = fused_moments(out);
      each(i, out);
      if (i == shape.stacks - 1) break;

      std::vector<Value> merged;
      for (const auto& [name, part] : {std::pair{"merge_features", features},
                                       {"merge_heatmaps", out.heat},
                                       {"merge_pointmaps", out.points},
                                       {"merge_edgemaps", out.edges}}) {
        if (part) merged.push_back(conv2d(s / name / i, part, shape.channels));
      }
      x = add_convolved(out.input, merged);
    }
  }
};

}  // namespace

Architecture Architecture::from(const Settings& settings) {
  const Architecture a{
      settings["network.size"].integer(16, 1024), settings["network.stacks"].integer(1, 16),
      settings["network.levels"].integer(1, 7),   settings["network.channels"].integer(8, 1024),
      settings["network.coordinates"].flag(),     settings["network.attention"].flag()};
  if (const int multiple = 4 << a.levels; a.size % multiple != 0)
    settings["network.size"].reject(
        fmt::format("a multiple of {} with network.levels at {}", multiple, a.levels));
  if (a.channels % 4 != 0) settings["network.channels"].reject("a multiple of 4");
  return a;
}

Json Architecture::to_json() const {
  return {{"size", size},         {"stacks", stacks},           {"levels", levels},
          {"channels", channels}, {"coordinates", coordinates}, {"attention", attention}};
}

void network(const Scope& scope, Value image, const Architecture& architecture,
             const Scheme& scheme, const ProcessGroup* training,
             const std::function<void(int, const StackOutputs&)>& each) {
  Hourglasses{architecture, scheme, training}.build(scope, image, each);
}

NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture,
                          const Scheme& scheme, int64_t steps) {
  if (architecture.attention && !scheme.edges.empty()) {
    const EdgesToPoints spread(scheme, {scheme.count, std::ssize(scheme.edges), 1, 1});
    weights.insert({{"e2h_transform.weight", spread.weight}, {"e2h_transform.bias", spread.bias}});
  }
  return with_batch_counters(std::move(weights), steps);
}

NamedTensors without_buffers(NamedTensors weights) {
  std::erase_if(weights,
                [](const auto& entry) { return entry.first.starts_with("e2h_transform."); });
  return without_batch_counters(std::move(weights));
}

Json Description::to_json() const {
  return {{"network", architecture.to_json()},
          {"landmarks", scheme.to_json()},
          {"framing", {{"side", framing.side}, {"offset", {framing.offset.x, framing.offset.y}}}}};
}

Description Description::from_json(const Json& tree) {
  const Settings network = described_settings({{"network", Architecture().to_json()}}, tree);
  const Json& framing = tree.at("framing");
  const Framing given{framing.at("side"), {framing.at("offset").at(0), framing.at("offset").at(1)}};
  if (!(given.side > 0 && std::hypot(given.side, given.offset.x, given.offset.y) < 1e9F))
    refuse("its description has a framing out of range. Restore it from a copy");
  return {Architecture::from(network), Scheme::from_json(tree.at("landmarks")), given};
}

}  // namespace ingot::star
