// Ingot's kernel for a problem: a program of the same ops that a network would emit.
#include "bench/kernels/kernel.h"
#include "engine/autograd.h"
#include "engine/ops/attention/window_attention.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/program.h"

namespace ingot::bench {
namespace {

struct OwnGraph {
  explicit OwnGraph(const Problem& problem) {
    std::vector<Value> in;
    for (const auto& [name, type] : problem.inputs())
      in.push_back(timed.read(inputs.emplace_back(type)));
    if (problem.is_convolution()) {
      const Value y = convolution(problem, in);
      std::vector<Value> results{y};
      if (problem.fused == Problem::Fused::statistics)
        results.push_back(emit(ops::NormStatistics{kEpsilon}, y));
      for (const Value& result : results) outputs.push_back(timed.output(result));
      return;
    }
    const Value y = problem.is_norm() ? norm(problem, in) : attention(problem.attention, in);
    const auto wanted = std::span(in).first(problem.outputs().size());
    for (const Value& result :
         problem.is_backward() ? gradients(y, in.back(), wanted) : std::vector{y})
      outputs.push_back(timed.output(result));
  }

  static Value convolution(const Problem& problem, std::span<const Value> in) {
    if (problem.pass == Problem::Pass::dgrad)
      return emit(ops::ConvDgrad{problem.window(), problem.outputs()[0].type}, in[0], in[1]);
    if (problem.pass == Problem::Pass::wgrad)
      return emit(ops::ConvWgrad{problem.window()}, in[0], in[1]);
    const Value y = emit(ops::Conv{problem.window()}, in[0], in[1]);

    if (problem.fused != Problem::Fused::bias_relu) return y;
    return emit(ops::Relu{}, emit(ops::AddBias{}, y, in[2]));
  }

  Value norm(const Problem& problem, std::span<const Value> in) {
    const ingot_norm& n = problem.norm;
    if (n.kind == INGOT_LAYER_NORM) return emit(ops::LayerNorm{n.epsilon}, in[0], in[1], in[2]);
    const ops::GroupNormParams groups{n.groups, n.activation == INGOT_SILU};
    const auto statistics_of = [&](Value x) {
      if (n.kind == INGOT_INSTANCE_NORM) return emit(ops::NormStatistics{n.epsilon}, x);
      if (n.kind == INGOT_GROUP_NORM) return emit(ops::GroupStatistics{groups, n.epsilon}, x);
      const auto running = [&] { return x.graph->read(Variable(TensorType::vector(n.channels))); };
      return emit_list(ops::BatchStatistics{n.epsilon, 0.1F},
                       std::array{running(), running(), emit(ops::BatchMoments{}, x)});
    };
    // In a step, the backward pass finds the statistics ready.
    const Value statistics =
        problem.is_backward() ? timed.read(untimed.output(statistics_of(untimed.read(inputs[0]))))
                              : statistics_of(in[0]);
    const float slope = n.activation == INGOT_LEAKY_RELU ? n.slope : 1;
    if (n.kind == INGOT_GROUP_NORM)
      return emit(ops::GroupNorm{groups}, in[0], statistics, in[1], in[2]);
    if (n.kind == INGOT_BATCH_NORM)
      return emit(ops::BatchNorm{slope, false}, in[0], statistics, in[1], in[2]);
    return emit(ops::InstanceNorm{slope, n.activation == INGOT_GELU}, in[0], statistics, in[1],
                in[2]);
  }

  static Value attention(const ingot_attention& a, std::span<const Value> in) {
    return emit(ops::Attention{{index_of(a.window), index_of(a.shift), a.heads, a.scale}}, in[0],
                in[1]);
  }

  Graph untimed, timed;
  std::vector<Variable> inputs, outputs;
};

std::string plan_of(const Program& program) {
  std::string plan;
  for (const KernelProfile& step : program.profile(1)) plan += step.plan;
  return plan;
}

class OwnKernel final : public Kernel {
 public:
  OwnKernel(const Problem& problem, Runtime& runtime) : graph_(problem) {
    for (const Variable& input : graph_.inputs) input.allocate(*runtime.device);
    if (graph_.untimed.size() > 0) untimed_.emplace(graph_.untimed, runtime);
    timed_.emplace(graph_.timed, runtime);
  }

  std::vector<HostTensor> compute(std::span<const HostTensor> inputs) override {
    for (size_t i = 0; i < inputs.size(); ++i) graph_.inputs[i].upload(inputs[i]);
    if (untimed_) untimed_->run();
    run();
    std::vector<HostTensor> outputs;
    std::ranges::transform(graph_.outputs, std::back_inserter(outputs), &Variable::download);
    return outputs;
  }
  void run() override { timed_->run(); }
  std::string plan() const override { return plan_of(*timed_); }

 private:
  OwnGraph graph_;
  std::optional<Program> untimed_, timed_;
};

}  // namespace

void require_own_kernel(const Problem& problem) { const OwnGraph graph(problem); }

std::string untuned_plan(const Problem& problem, Runtime& runtime) {
  return plan_of(Program::untuned({OwnGraph(problem).timed}, runtime).front());
}

std::unique_ptr<Kernel> make_own_kernel(const Problem& problem, Runtime& runtime) {
  return std::make_unique<OwnKernel>(problem, runtime);
}

}  // namespace ingot::bench
