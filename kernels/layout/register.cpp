#include "kernels/backend.h"
#include "kernels/layout/next_row_workers.h"
#include "kernels/layout/rearrange_workers.h"

namespace ingot::kernels {

void register_layout(KernelTable<Backend>& table) {
  table.add<NextRow>();
  table.add<CopyChannels, ShuffleBlocks, ToChannelsLast, SubsampleLabels, ShiftElements>();
}

}  // namespace ingot::kernels
