#include "kernels/backend.h"
#include "kernels/optimizer/optimizer_workers.h"

namespace ingot::kernels {

void register_optimizer(KernelTable<Backend>& table) { table.add<Update>(); }

}  // namespace ingot::kernels
