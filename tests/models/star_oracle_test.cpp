#include "engine/autograd.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "launcher/cli/settings.h"
#include "models/star/training.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

class StarOracle : public OnEveryTarget {
 protected:
  Value maps(const HostTensor& first, DType dtype) {
    const HostTensor last = channels_last(first);
    return graph_.read(Variable::constant(last, {dtype, last.shape(), Layout::channels}));
  }
  Value landmarks(const HostTensor& pairs) {
    const Shape& s = pairs.shape();
    HostTensor rows(DType::f32, {s[0], 2, s[1]});
    for (int64_t i = 0; i < s[0] * s[1] * 2; ++i)
      rows.values<float>()[(i / 2 / s[1] * 2 + i % 2) * s[1] + i / 2 % s[1]] =
          pairs.values<float>()[i];
    return graph_.constant(rows, Layout::channels);
  }
  void keep(const std::string& name, Value value) { kept_[name] = graph_.output(value); }
  NamedTensors kept() const {
    NamedTensors tensors;
    for (const auto& [name, variable] : kept_)
      tensors[name] = variable.type().is_activation() ? channels_first(variable.download())
                                                      : variable.download();
    return tensors;
  }
  // What `metrics` gives for each map, one map after another.
  static HostTensor per_map(
      const Variable& variable,
      const std::function<std::vector<double>(const float*, int64_t)>& metrics) {
    const HostTensor moments = variable.download();
    const int64_t points = moments.shape()[2];
    std::vector<float> all;
    for (int64_t i = 0; i < moments.shape()[0] * points; ++i) {
      for (const double value : metrics(
               &moments
                    .values<float>()[i / points * points * kernels::MapMoment::kCount + i % points],
               points))
        all.push_back(float(value));
    }
    return HostTensor::of(all);
  }
  static HostTensor means(const Variable& moments) {
    return per_map(moments, [](const float* m, int64_t pitch) {
      return std::vector<double>{m[pitch], m[2 * pitch]};
    });
  }

  Graph graph_;
  std::map<std::string, Variable> kept_;
};

// The kernels never store it.
HostTensor fused_map(const HostTensor& heat, const HostTensor& points, const HostTensor& edges,
                     const NamedTensors& buffers) {
  const auto weight = buffers.at("e2h_transform.weight").values<float>();
  const int64_t count = heat.shape()[1];
  const int64_t edge_count = edges.shape()[1];
  const int64_t pixels = heat.shape()[3] * heat.shape()[4];
  HostTensor fused = heat;
  const auto values = fused.values<float>();
  const auto edge_values = edges.values<float>();
  const auto point_values = points.values<float>();
  const auto bias = buffers.at("e2h_transform.bias").values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t point = i / pixels % count;
    float attention = bias[point];
    for (int64_t e = 0; e < edge_count; ++e)
      attention += weight[point * edge_count + e] *
                   edge_values[(i / pixels / count * edge_count + e) * pixels + i % pixels];
    values[i] *= attention * point_values[i];
  }
  return fused;
}

TEST_P(StarOracle, star) {
  const Oracle oracle("star");
  Arguments arguments;
  arguments.recipe = "star";
  const Settings recipe = recipe_defaults(arguments);
  const auto architecture = star::Architecture::from(recipe);
  const auto scheme = star::Scheme::from(recipe, oracle.config().at("landmarks"));
  ParameterStore store(runtime_.dtype);
  Optimizer optimizer(*runtime_.device, store, {});
  const Value image = maps(oracle.input("image"), runtime_.dtype);
  star::Loss loss(star::LossOptions::from(recipe),
                  {landmarks(oracle.input("landmarks")), maps(oracle.input("pointmap"), DType::f32),
                   maps(oracle.input("edgemap"), DType::f32)},
                  image.type().samples(), runtime_.dtype);
  std::vector<Variable> moments;
  star::network(Scope(graph_, store), image, architecture, scheme, &runtime_.group,
                [&](int stack, const star::StackOutputs& out) {
                  const star::StackLoss terms = loss.add(out);
                  if (stack == 0) keep("pre", out.input);
                  for (const auto& [name, value] : {std::pair{"hourglass", out.hourglass},
                                                    {"heatmap", out.heat},
                                                    {"pointmap", out.points},
                                                    {"edgemap", out.edges},
                                                    {"loss.star", terms.landmarks},
                                                    {"loss.awing_point", terms.points},
                                                    {"loss.awing_edge", terms.edges}}) {
                    keep(fmt::format("{}.{}", name, stack), value);
                  }
                  moments.push_back(graph_.output(out.moments));
                });
  optimizer.minimise(loss.total());
  store.initialise(0);
  NamedTensors weights = oracle.parameters();
  weights.merge(store.save());  // the running statistics
  store.load(weights);
  Program(graph_, runtime_).run();

  StepResults results{optimizer.records(0, 1).at(0).loss, kept(),
                      store.from_flat(store.gradients())};
  const NamedTensors state = star::with_buffers(store.save(), architecture, scheme, 1);
  EXPECT_EQ(state.size(), 1450);
  for (int stack = 0; stack < architecture.stacks; ++stack) {
    const auto output = [&](const char* name) -> HostTensor& {
      return results.outputs[fmt::format("{}.{}", name, stack)];
    };
    output("landmarks") = means(moments[stack]);
    output("fused") = fused_map(output("heatmap"), output("pointmap"), output("edgemap"), state);
  }
  for (const auto& [name, tensor] : state) {
    if (name.find(".running_") != std::string::npos) results.running_statistics[name] = tensor;
    // A bias that a batch norm cancels is not trained.
    if (name.ends_with(".conv.bias") && oracle.at("gradients").contains(name))
      results.gradients.emplace(name, HostTensor(DType::f32, tensor.shape()));
  }
  oracle.expect_match(results, runtime_.dtype,
                      {.median = 0.15, .norm = 0.1, .projection = 0.9, .noise = 3});
}

TEST_P(StarOracle, star_loss) {
  const Oracle oracle("star-loss");
  const NamedTensors parameters = oracle.parameters();
  const std::array inputs{maps(parameters.at("heatmap"), runtime_.dtype),
                          maps(parameters.at("pointmap"), runtime_.dtype)};
  const int batch = inputs[0].type().samples();
  const Value moments = emit(ops::MapMoments{}, inputs[0]);
  const Value star =
      emit(ops::LandmarkLoss{{}, batch}, moments, landmarks(oracle.input("landmarks")));
  const Value awing = emit(
      ops::AdaptiveWing{batch}, inputs[1],
      emit(ops::MarkForeground{runtime_.dtype}, maps(oracle.input("pointmap_target"), DType::f32)));
  const Value total = emit(ops::Add{}, star, awing);
  const std::vector<Value> grads =
      gradients(total, graph_.constant(HostTensor::of<float>({1}), Layout::channels), inputs);
  keep("star", star);
  keep("awing", awing);
  const std::array outputs{graph_.output(total), graph_.output(moments), graph_.output(grads[0]),
                           graph_.output(grads[1])};
  Program(graph_, runtime_).run();

  StepResults results{outputs[0].download().values<float>()[0],
                      kept(),
                      {{"heatmap", channels_first(outputs[2].download())},
                       {"pointmap", channels_first(outputs[3].download())}}};
  results.outputs["mean"] = means(outputs[1]);
  results.outputs["covariance"] = per_map(outputs[1], [](const float* m, int64_t pitch) {
    const kernels::Covariance spread(m, pitch);
    return std::vector{spread.a, spread.b, spread.b, spread.c};
  });
  results.outputs["eigenvalues"] = per_map(outputs[1], [](const float* m, int64_t pitch) {
    const kernels::Covariance spread(m, pitch);
    return std::vector{spread.variances[0], spread.variances[1]};
  });
  oracle.expect_match(results, runtime_.dtype, {.norm = 1e-3, .projection = 1e-2});
}

INGOT_ON_EVERY_TARGET(StarOracle);

}  // namespace
}  // namespace ingot::test
