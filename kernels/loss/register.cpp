#include "kernels/backend.h"
#include "kernels/loss/segmentation_loss.h"
#include "kernels/loss/squared_error.h"

namespace ingot::kernels {

void register_loss(KernelTable<Backend>& table) {
  table.add<LogSumExp, LossSums, LossSumsGrad, DiceCeLoss, CountOverlap>();
  table.add<SquaredError>();
}

}  // namespace ingot::kernels
