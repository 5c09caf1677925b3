#include "models/deepigeos/predictor.h"

#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"
#include "engine/program.h"

namespace ingot::deepigeos {

Predictor::Predictor(const ModelFile& model, Runtime& runtime)
    : runtime_(runtime),
      description_(read_description<Description>(model)),
      cascade_({description_.width}, description_.pnet_width, runtime) {
  with_model_context(model, [&] { cascade_.load(model.weights); });
}

CroppedSample Predictor::prepare(const segmentation::Case& reduced) const {
  const NetworkGrid grid(reduced.image.geometry(), description_.spacing);
  check_unit(reduced.image.geometry(), description_.spacing);
  room().check(grid.size());
  return cropped(resampled(reduced, grid), grid);
}

Masks Predictor::segment(const Sample& sample, const std::vector<uint8_t>& clicks) {
  return run({}, sample, [&](Graph& graph, const StoredCase& /*stored*/) {
    return [&](Value /*proposal*/) {
      return graph.constant(HostTensor::of(clicks, ops::clicks_type(sample.size).shape));
    };
  });
}

Masks Predictor::segment_with_simulated_clicks(const std::string& name, const Sample& labelled,
                                               const kernels::ClickParams& params, uint64_t seed) {
  return run(name, labelled, [&](Graph& graph, const StoredCase& stored) {
    return simulated_clicks(params, graph.read(stored.labels), fixed_key(seed, stored, graph));
  });
}

Masks Predictor::run(const std::string& name, const Sample& sample, const ClickerOf& clicker_of) {
  return room().fit(sample.size, [&] {
    const StoredCase stored(name, sample, *runtime_.device);
    Graph graph;
    const NetworkInput input = cascade_.input(graph.read(stored.image), clicker_of(graph, stored));
    const Variable mask = graph.output(emit(ops::ArgMax{}, cascade_.logits(input.channels)));
    const Variable proposal = input.proposal ? graph.output(input.proposal) : Variable();
    const std::vector<Program> programs = Program::untuned({graph}, runtime_);
    programs.front().run();
    return Masks{mask.download(), proposal ? proposal.download() : HostTensor()};
  });
}

}  // namespace ingot::deepigeos
