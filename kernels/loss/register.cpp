#include "kernels/backend.h"
#include "kernels/loss/segmentation_loss.h"
#include "kernels/loss/squared_error.h"
#include "kernels/loss/top_k.h"

namespace ingot::kernels {

void register_loss(KernelTable<Backend>& table) {
  table.add<LogSumExp, LossSums, LossSumsGrad, DiceCeLoss, CountOverlap>();
  table.add<TopKLabels>();
  table.add<SquaredError>();
}

}  // namespace ingot::kernels
