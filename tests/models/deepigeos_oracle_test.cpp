#include "engine/ops/segmentation/clicks.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "layers/segmentation_loss.h"
#include "models/deepigeos/network.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

class DeepIgeosOracle : public OnEveryTarget {
 protected:
  void expect_step(const std::string& stem) {
    const Oracle oracle(stem);
    const Json& config = oracle.config();
    ParameterStore store(runtime_.dtype);
    Optimizer optimizer(*runtime_.device, store, {});
    Graph graph;
    const Value image =
        emit(ops::ToChannelsLast{runtime_.dtype}, graph.constant(oracle.input("image")));
    const Value logits = deepigeos::network(Scope(graph, store), image,
                                            {config.at("c_blk"), config.at("n_classes")});
    const Variable output = graph.output(logits);
    optimizer.minimise(cross_entropy_loss(logits, graph.constant(oracle.input("label"))));
    store.load(oracle.parameters());
    Program::untuned({graph}, runtime_).front().run();
    oracle.expect_match({optimizer.records(0, 1).at(0).loss,
                         {{"logits", channels_first(output.download())}},
                         store.from_flat(store.gradients())},
                        runtime_.dtype, {.norm = 0.04, .projection = 0.07});
  }
};

TEST_P(DeepIgeosOracle, pnet) { expect_step("pnet"); }
TEST_P(DeepIgeosOracle, rnet) { expect_step("rnet"); }

TEST_P(DeepIgeosOracle, geodesic) {
  const Oracle oracle("geodesic");
  const HostTensor image = oracle.input("image");
  const Index3 size{int(image.shape()[0]), int(image.shape()[1]), int(image.shape()[2])};
  const std::vector<float> voxels(image.values<float>().begin(), image.values<float>().end());
  HostTensor sources(DType::u8, {1, size[0], size[1], size[2]});
  for (const Json& source : oracle.at("sources"))
    sources.values<uint8_t>()[flatten(source.get<Index3>(), size)] = 1;

  for (const Json& scan : oracle.at("cases")) {
    Graph graph;
    const Variable map = graph.output(emit(
        ops::Geodesic{{{0, 1, 2}, scan.at("spacing"), scan.at("lambda"), scan.at("iterations")}},
        graph.constant(HostTensor::of(voxels, ops::planes_type(1, 1, size).shape)),
        graph.constant(sources)));
    Program(graph, runtime_).run();
    const std::vector<double> got = as_doubles(map.download());
    const std::vector<double> want = scan.at("distance");
    ASSERT_EQ(got.size(), want.size());
    double gap = 0;
    for (size_t i = 0; i < got.size(); ++i) gap = std::max(gap, std::abs(got[i] - want[i]));
    fmt::print("{}: largest gap {:.2g} of the largest distance\n", scan.at("name").dump(),
               gap / std::ranges::max(want));
    EXPECT_TRUE(close(got, want, 1e-6)) << scan.at("name");
  }
}

INGOT_ON_EVERY_TARGET(DeepIgeosOracle);

}  // namespace
}  // namespace ingot::test
