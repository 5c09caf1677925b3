#include "kernels/backend.h"
#include "kernels/pooling/global_avg_pool.h"
#include "kernels/pooling/pooling.h"

namespace ingot::kernels {

void register_pooling(KernelTable<Backend>& table) {
  table.add<GlobalAvgPool>();
  table.add<MaxPool, SumPool, AddUpsampled>();
}

}  // namespace ingot::kernels
