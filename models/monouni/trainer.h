// The step: forward, loss, backward and the update, as one program.
#pragma once

#include "engine/program.h"
#include "models/monouni/loss.h"

namespace ingot::monouni {

class Trainer {
 public:
  // `batch_size` is over all ranks.
  Trainer(const TrainingOptions& options, int batch_size, const OptimizerOptions& update,
          Runtime& runtime);

  // The step without its gradient.
  Graph measuring_graph(const TrainingOptions& options, const ProcessGroup& group);
  // While the 3D terms weigh nothing their heads are paused, or decay alone would erase them.
  void weigh(const Terms& weights);
  // Over the finite steps since the tally was cleared. Nothing if there were none.
  std::optional<Terms> mean_terms() const;
  void clear_tally() const;

  const Shard shard;
  const StoredBatch batch;
  const Variable weights, tally;
  ParameterStore store;
  Optimizer optimizer;
  const Program step;

 private:
  Value add_loss(Graph& graph, const TrainingOptions& options, const ProcessGroup& group);
  Graph step_graph(const TrainingOptions& options, const ProcessGroup& group);
};

}  // namespace ingot::monouni
