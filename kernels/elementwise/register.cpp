#include "kernels/backend.h"
#include "kernels/elementwise/elementwise_workers.h"
#include "kernels/elementwise/residual_workers.h"

namespace ingot::kernels {

void register_elementwise(KernelTable<Backend>& table) {
  table.add<Elementwise, ChannelSum, CastToFloat, CastFromFloat, WeightedSum>();
  table.add<ResidualAdd, Gelu, ResidualGrad, Dropout>();
}

}  // namespace ingot::kernels
