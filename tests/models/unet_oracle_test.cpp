#include "engine/ops/layout/rearrange.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "models/unet/network.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

void expect_unet_step(const std::string& stem, Runtime& runtime) {
  const Oracle oracle(stem);
  const Json& config = oracle.config();
  const Targets targets =
      segmentation::LabelScheme::parse(config.at("labels"), &config.at("regions_class_order"))
          .targets;
  std::vector<unet::Stage> stages;
  for (size_t s = 0; s < config.at("n_stages"); ++s) {
    stages.push_back({config.at("features_per_stage").at(s), config.at("kernel_sizes").at(s),
                      config.at("strides").at(s)});
  }

  ParameterStore store(runtime.dtype);
  Optimizer optimizer(*runtime.device, store, {});
  Graph graph;
  const Value image =
      emit(ops::ToChannelsLast{runtime.dtype}, graph.constant(oracle.input("image")));
  const std::vector<Value> heads =
      unet::network(Scope(graph, store), image, stages, targets.outputs());
  std::vector<Variable> logits;
  std::ranges::transform(heads, std::back_inserter(logits),
                         [&](Value head) { return graph.output(head); });
  optimizer.minimise(deep_supervision_loss(heads, graph.constant(oracle.input("label")), targets,
                                           config.at("batch_dice")));
  store.load(oracle.parameters());
  Program(graph, runtime).run();

  StepResults results{optimizer.records(0, 1).at(0).loss, {}, store.from_flat(store.gradients())};
  for (size_t s = 0; s < logits.size(); ++s)
    results.outputs[fmt::format("logits{}", s)] = channels_first(logits[s].download());
  oracle.expect_match(results, runtime.dtype, {.norm = 0.02, .projection = 0.2});
}

class UnetOracle : public OnEveryTarget {};

TEST_P(UnetOracle, unet) { expect_unet_step("unet", runtime_); }
TEST_P(UnetOracle, unet_anisotropic) { expect_unet_step("unet-anisotropic", runtime_); }

INGOT_ON_EVERY_TARGET(UnetOracle);

}  // namespace
}  // namespace ingot::test
