#include "kernels/backend.h"
#include "kernels/diffusion/hints.h"
#include "kernels/diffusion/sampler.h"

namespace ingot::kernels {

void register_diffusion(KernelTable<Backend>& table) {
  table.add<WarpReferences, XdogLines, ResizePairs>();
  table.add<SampleNoise, SamplerStep, DenoiserInput, TimestepEmbedding>();
}

}  // namespace ingot::kernels
