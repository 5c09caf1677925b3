#include "engine/ops/layout/rearrange.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "models/recipes.h"
#include "models/unet/family.h"
#include "models/unet/network.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

// A 2D network's oracle has no depth axis.
Index3 with_depth(std::vector<int> sizes) {
  if (sizes.size() == 2) sizes.insert(sizes.begin(), 1);
  return {sizes[0], sizes[1], sizes[2]};
}

HostTensor with_depth(const HostTensor& tensor, bool planar) {
  Shape shape = tensor.shape();
  if (planar) shape.insert(shape.end() - 2, 1);
  HostTensor result(tensor.dtype(), shape);
  std::ranges::copy(tensor.bytes(), result.bytes().begin());
  return result;
}

void expect_unet_step(const Oracle& oracle, Runtime& runtime, const Json& trainer = {},
                      const Bf16Limits& limits = {.norm = 0.02, .projection = 0.2}) {
  const Json& config = oracle.config();
  const Targets targets =
      segmentation::LabelScheme::parse(config.at("labels"), &config.at("regions_class_order"))
          .targets;
  unet::Plan plan{{.planar = config.at("strides").at(0).size() == 2}, {}, {}};
  plan.residual = config.contains("n_blocks_per_stage");
  for (size_t s = 0, count = config.at("n_stages"); s < count; ++s) {
    plan.stages.push_back(
        {config.at("features_per_stage").at(s), with_depth(config.at("kernel_sizes").at(s)),
         with_depth(config.at("strides").at(s)),
         config.at(plan.residual ? "n_blocks_per_stage" : "n_conv_per_stage").at(s)});
    if (s + 1 < count)
      plan.stages[s].decoder_convs = config.at("n_conv_per_stage_decoder").at(count - 2 - s);
  }
  Settings settings = builtin_recipe("unet");
  settings.override_with(trainer, "the trainer");
  DiceCeOptions loss = unet::TrainingConfig(settings).loss;
  loss.batch_dice = config.at("batch_dice");
  const auto input = [&](const char* name) {
    return with_depth(oracle.input(name), plan.preprocessing.planar);
  };

  ParameterStore store(runtime.dtype);
  Optimizer optimizer(*runtime.device, store, {});
  Graph graph;
  const Value image = emit(ops::ToChannelsLast{runtime.dtype}, graph.constant(input("image")));
  const std::vector<Value> heads =
      unet::network(Scope(graph, store), image, plan, targets.outputs());
  std::vector<Variable> logits;
  std::ranges::transform(heads, std::back_inserter(logits),
                         [&](Value head) { return graph.output(head); });
  optimizer.minimise(deep_supervision_loss(heads, graph.constant(input("label")), targets, loss));
  store.load(oracle.parameters());
  Program(graph, runtime).run();

  StepResults results{optimizer.records(0, 1).at(0).loss, {}, store.from_flat(store.gradients())};
  for (size_t s = 0; s < logits.size(); ++s)
    results.outputs[fmt::format("logits{}", s)] = channels_first(logits[s].download());
  oracle.expect_match(results, runtime.dtype, limits);
}

class UnetOracle : public OnEveryTarget {};

TEST_P(UnetOracle, unet) { expect_unet_step(Oracle("unet"), runtime_); }
TEST_P(UnetOracle, unet_anisotropic) { expect_unet_step(Oracle("unet-anisotropic"), runtime_); }
TEST_P(UnetOracle, residual_encoder) { expect_unet_step(Oracle("residual-encoder"), runtime_); }
TEST_P(UnetOracle, slices) { expect_unet_step(Oracle("slices"), runtime_); }
// Rounding to bf16 also changes which voxels are among the top k.
TEST_P(UnetOracle, top_k) {
  expect_unet_step(Oracle("top-k"), runtime_,
                   unet::settings_of_trainer("nnUNetTrainerDiceTopK10Loss"),
                   {.norm = 0.1, .projection = 0.4});
}

INGOT_ON_EVERY_TARGET(UnetOracle);

}  // namespace
}  // namespace ingot::test
