#include "models/run_batch.h"

#include "io/console.h"

namespace ingot {

std::optional<int> stored_batch(const ModelFile* checkpoint) {
  if (!checkpoint) return std::nullopt;
  return with_model_context(*checkpoint,
                            [&] { return checkpoint->training_state.at("batch").get<int>(); });
}

int run_batch(int wanted, int cases, const std::string& noun, int ranks,
              const ModelFile* checkpoint) {
  const int batch = stored_batch(checkpoint).value_or(std::max(std::min(wanted, cases), ranks));
  if (batch < ranks)
    refuse("the run's batch has {} {}s, which is fewer than the {} ranks. Use fewer devices", batch,
           noun, ranks);
  if (batch != wanted) {
    note("the batch has {} {}s in place of {}, {}", batch, noun, wanted,
         checkpoint       ? "as when the run began"
         : batch > wanted ? "so that each rank has one"
                          : "since the data has so few");
  }
  return batch;
}

}  // namespace ingot
