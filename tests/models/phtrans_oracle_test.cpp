#include "engine/ops/layout/rearrange.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "launcher/cli/settings.h"
#include "layers/segmentation_loss.h"
#include "models/phtrans/network.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

class PhtransOracle : public OnEveryTarget {
 protected:
  // The oracle's stem is also the recipe, whose network it must be but for its size.
  void expect_step(const std::string& stem) {
    // At this size, emulating the thin kernels would take minutes. They have tests of their own.
    if (GetParam().kind == Target::Kind::emulated_gpu)
      runtime_.device = GetParam().open(
          {.deterministic = true, .convolutions = DeviceOptions::Convolutions::library});
    const Oracle oracle(stem);
    Arguments arguments;
    arguments.recipe = stem;
    arguments.assignments = {"network.size=" + oracle.config().at("size").dump()};
    const phtrans::Architecture architecture(settings_of(arguments));
    const Targets targets = Targets::classes(oracle.config().at("label_classes"));

    ParameterStore store(runtime_.dtype);
    Optimizer optimizer(*runtime_.device, store, {});
    Graph graph;
    const Value image =
        emit(ops::ToChannelsLast{runtime_.dtype}, graph.constant(oracle.input("image")));
    const std::vector<Value> heads =
        network(Scope(graph, store), image, architecture, targets.outputs());
    std::map<std::string, Variable> logits;
    for (size_t s = 0; s < heads.size(); ++s)
      logits[fmt::format("logits{}", s)] = graph.output(heads[s]);
    optimizer.minimise(deep_supervision_loss(heads, graph.constant(oracle.input("label")), targets,
                                             {.batch_dice = true}));
    store.load(oracle.parameters());
    Program(graph, runtime_).run();

    StepResults results{optimizer.records(0, 1).at(0).loss, {}, store.from_flat(store.gradients())};
    for (const auto& [name, head] : logits) results.outputs[name] = channels_first(head.download());
    oracle.expect_match(results, runtime_.dtype, {.norm = 0.03, .projection = 0.2});
  }
};

TEST_P(PhtransOracle, phtrans_coarse) { expect_step("phtrans-coarse"); }
TEST_P(PhtransOracle, phtrans_fine) { expect_step("phtrans-fine"); }

INGOT_ON_EVERY_TARGET(PhtransOracle);

}  // namespace
}  // namespace ingot::test
