#include "kernels/backend.h"
#include "kernels/conv/depthwise.h"
#include "kernels/conv/epilogue_workers.h"

namespace ingot::kernels {

void register_conv(KernelTable<Backend>& table) {
  table.add<DepthwiseConvTranspose>();
  table.add<ApplyEpilogue>();
}

}  // namespace ingot::kernels
