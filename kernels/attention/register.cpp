#include "kernels/attention/full_attention.h"
#include "kernels/attention/gates.h"
#include "kernels/attention/window_attention.h"
#include "kernels/backend.h"

#ifdef INGOT_CUDA_SOURCE
#include "kernels/cuda/attention.cuh"  // the same kernels on tensor cores
#else
#include "kernels/cpu/window_attention.h"
#endif

namespace ingot::kernels {

void register_attention(KernelTable<Backend>& table) {
  table.add<Heads, Softmax>();
  table.add<Broadcast, GateGrad, ChannelPool, GlobalMaxPool>();
  table.add<Attention, AttentionGrad>();
}

}  // namespace ingot::kernels
