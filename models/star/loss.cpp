#include "engine/ops/collectives.h"
#include "engine/ops/elementwise/elementwise.h"
#include "models/star/training.h"

namespace ingot::star {

LossOptions LossOptions::from(const Settings& settings) {
  using Params = kernels::LandmarkParams;
  constexpr int kFirstPlain = 2;
  const int function =
      settings["loss.function"].choice({"STARLoss_v2", "STARLoss", "smoothl1", "l1", "l2"});
  std::vector<std::string> distances{"smoothl1", "l1", "l2"};
  if (function != 0) distances.emplace_back("wing");  // upstream's STARLoss_v2 crashes with it
  const int distance = settings["loss.distance"].choice(distances);
  return {{Params::Form(std::min(function, kFirstPlain)),
           Params::Distance(function < kFirstPlain ? distance : function - kFirstPlain),
           settings["loss.variance_weight"].number(0, 1e6)},
          float(settings["loss.map_weight"].number(0, 1e6))};
}

Loss::Loss(const LossOptions& options, const LossTargets& targets, int batch, DType dtype)
    : options_(options), targets_(targets), batch_(batch) {
  for (Value* maps : {&targets_.points, &targets_.edges}) {
    if (*maps) *maps = emit(ops::MarkForeground{dtype}, *maps);
  }
}

StackLoss Loss::add(const StackOutputs& stack) {
  const auto map_loss = [&](Value maps, Value targets) {
    return maps ? emit(ops::AdaptiveWing{batch_}, maps, targets) : Value{};
  };
  const StackLoss terms{
      emit(ops::LandmarkLoss{options_.landmarks, batch_}, stack.moments, targets_.landmarks),
      map_loss(stack.points, targets_.points), map_loss(stack.edges, targets_.edges)};
  for (float& weight : weights_) weight /= 2;  // a stack counts half as much as the next
  for (const auto& [term, weight] : {std::pair{terms.landmarks, 1.F},
                                     {terms.points, options_.map_weight},
                                     {terms.edges, options_.map_weight}}) {
    if (!term) continue;
    terms_.push_back(term);
    weights_.push_back(weight);
  }
  return terms;
}

Value Loss::total() const {
  return emit(ops::AllReduce{}, emit_list(ops::WeightedSum{weights_}, terms_));
}

}  // namespace ingot::star
