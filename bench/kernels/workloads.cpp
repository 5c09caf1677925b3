// Names and describes the problems of ingot/kernel.h, and makes them from a layer's shape.
#include "bench/kernels/workloads.h"

namespace ingot::bench {
namespace {

constexpr std::array kConvolutionPasses{Problem::Pass::forward, Problem::Pass::dgrad,
                                        Problem::Pass::wgrad};

// One figure stands for three equal ones.
std::string axes_name(const int32_t (&values)[3]) {
  if (values[0] == values[1] && values[1] == values[2]) return std::to_string(values[0]);
  return fmt::format("{}", fmt::join(values, "x"));
}

Workload described_convolution(const Problem& p) {
  std::string pass = std::array{"forward", "dgrad", "wgrad"}.at(size_t(p.pass));
  pass += std::array{"", "_bias_relu", "_statistics"}.at(size_t(p.fused));
  if (const auto [m, n, k, transpose_a, transpose_b] = p.matmul; p.op == INGOT_MATMUL) {
    return {fmt::format("matmul/{}/m{}/n{}/k{}", pass, m, n, k),
            {{"layer", "matmul"},
             {"pass", pass},
             {"m", m},
             {"n", n},
             {"k", k},
             {"transpose_a", transpose_a != 0},
             {"transpose_b", transpose_b != 0}}};
  }
  const ingot_conv& c = p.conv;
  return {fmt::format("conv/{}/{}/to{}/k{}/s{}/p{}/d{}", pass,
                      shape_name(c.batch, c.in_channels, index_of(c.size)), c.out_channels,
                      axes_name(c.kernel), axes_name(c.stride), axes_name(c.padding),
                      axes_name(c.dilation)),
          {{"layer", "conv"},
           {"pass", pass},
           {"batch", c.batch},
           {"size", c.size},
           {"in_channels", c.in_channels},
           {"out_channels", c.out_channels},
           {"kernel", c.kernel},
           {"stride", c.stride},
           {"padding", c.padding},
           {"dilation", c.dilation}}};
}

Workload described_norm(const ingot_norm& n, const char* pass) {
  const char* layer =
      std::array{"instance_norm", "batch_norm", "layer_norm", "group_norm"}.at(n.kind - 1);
  const char* activation =
      std::array{"identity", n.slope == 0 ? "relu" : "leaky_relu", "gelu", "silu"}.at(n.activation);
  const std::string groups = n.kind == INGOT_GROUP_NORM ? fmt::format("/groups{}", n.groups) : "";
  return {fmt::format("{}/{}/{}{}/{}", layer, pass,
                      shape_name(n.batch, n.channels, index_of(n.size)), groups, activation),
          {{"layer", layer},
           {"pass", pass},
           {"batch", n.batch},
           {"size", n.size},
           {"channels", n.channels},
           {"groups", groups.empty() ? Json() : Json(n.groups)},
           {"activation", activation},
           {"slope", n.slope},
           {"epsilon", n.epsilon}}};
}

Workload described_attention(const ingot_attention& a, const char* pass) {
  return {fmt::format("window_attention/{}/{}/heads{}/window{}/shift{}", pass,
                      shape_name(a.batch, a.heads * a.head_dim, index_of(a.size)), a.heads,
                      axes_name(a.window), axes_name(a.shift)),
          {{"layer", "window_attention"},
           {"pass", pass},
           {"batch", a.batch},
           {"size", a.size},
           {"heads", a.heads},
           {"head_dim", a.head_dim},
           {"window", a.window},
           {"shift", a.shift},
           {"scale", a.scale}}};
}

Problem convolution_problem(const Layer& layer, Problem::Pass pass, bool as_matmul) {
  return Problem::of({pass, DType::f32, as_matmul ? ConvGeometry() : layer.window, layer.samples,
                      layer.size, layer.channels, layer.outputs, nullptr, nullptr, nullptr},
                     as_matmul);
}

}  // namespace

std::string shape_name(int samples, int channels, const Index3& size) {
  return fmt::format("{}x{}x{}", samples, channels, fmt::join(size, "x"));
}

Workload Workload::of(const Problem& problem) {
  const char* pass = problem.is_backward() ? "backward" : "forward";
  Workload workload = problem.is_convolution() ? described_convolution(problem)
                      : problem.is_norm()      ? described_norm(problem.norm, pass)
                                               : described_attention(problem.attention, pass);
  workload.problem = problem;
  return workload;
}

Workloads convolution(const Layer& layer) {
  Workloads all;
  for (const Problem::Pass pass : kConvolutionPasses)
    all.push_back(Workload::of(convolution_problem(layer, pass, /*as_matmul=*/false)));
  Problem forward = convolution_problem(layer, Problem::Pass::forward, /*as_matmul=*/false);
  for (const Problem::Fused fused : {Problem::Fused::bias_relu, Problem::Fused::statistics}) {
    forward.fused = fused;
    all.push_back(Workload::of(forward));
  }
  return all;
}

Workloads matmul(const Layer& layer) {
  Workloads all;
  for (const Problem::Pass pass : kConvolutionPasses)
    all.push_back(Workload::of(convolution_problem(layer, pass, /*as_matmul=*/true)));
  return all;
}

Problem norm_problem(const Layer& layer, int kind, int activation, float slope, bool backward) {
  ingot_norm n{.kind = kind,
               .batch = layer.samples,
               .channels = layer.channels,
               .groups = kind == INGOT_GROUP_NORM ? layer.groups : 0,
               .size = {},
               .activation = activation,
               .slope = slope,
               .epsilon = kEpsilon};
  assign(n.size, layer.size);
  return Problem::of(n, backward);
}

Workloads norm(const Layer& layer, int kind, int activation, float slope) {
  return {Workload::of(norm_problem(layer, kind, activation, slope, /*backward=*/false)),
          Workload::of(norm_problem(layer, kind, activation, slope, /*backward=*/true))};
}

Workloads window_attention(const Layer& layer) {
  if (layer.channels % layer.heads != 0) {
    return {
        {.name = fmt::format("window_attention/{}/heads{}",
                             shape_name(layer.samples, layer.channels, layer.size), layer.heads),
         .description = {{"layer", "window_attention"}},
         .left_out = "the heads do not divide the channels"}};
  }
  const int head_dim = layer.channels / layer.heads;
  const Index3& window = layer.window.kernel;
  ingot_attention a{
      layer.samples, layer.heads, head_dim, {}, {}, {}, 1 / std::sqrt(float(head_dim))};
  assign(a.size, layer.size);
  assign(a.window, window);
  assign(a.shift, {window[0] / 2, window[1] / 2, window[2] / 2});
  return {Workload::of(Problem::of(a, /*backward=*/false)),
          Workload::of(Problem::of(a, /*backward=*/true))};
}

Workloads every_layer(const Layer& layer) {
  std::vector kinds{convolution(layer),
                    matmul(layer),
                    norm(layer, INGOT_INSTANCE_NORM, INGOT_LEAKY_RELU, 0.01F),
                    norm(layer, INGOT_INSTANCE_NORM, INGOT_GELU),
                    norm(layer, INGOT_BATCH_NORM, INGOT_LEAKY_RELU),
                    norm(layer, INGOT_LAYER_NORM, INGOT_IDENTITY),
                    norm(layer, INGOT_GROUP_NORM, INGOT_SILU),
                    window_attention(layer)};
  for (const std::string_view kind : other_kinds()) kinds.push_back(other_layer(kind, layer));
  Workloads all;
  for (const Workloads& kind : kinds) all.insert(all.end(), kind.begin(), kind.end());
  return all;
}

}  // namespace ingot::bench
