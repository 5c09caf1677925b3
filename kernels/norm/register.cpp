#include "kernels/backend.h"
#include "kernels/norm/batch_norm_workers.h"
#include "kernels/norm/group_norm.h"
#include "kernels/norm/layer_norm.h"
#include "kernels/norm/norm_workers.h"

namespace ingot::kernels {

void register_norm(KernelTable<Backend>& table) {
  table.add<BatchMoments, BatchStatistics, LocalBatchStatistics, NormApplyAndAdd,
            NormInputGradAndAdd, GatedGradSums>();
  table.add<GroupStatistics, GroupNorm, GroupNormGradSums, GroupNormPaths, GroupNormInputGrad>();
  table.add<LayerNorm, LayerNormGrad>();
  table.add<NormStatistics, NormApply, NormGradSums, NormInputGrad, NormParameterGrad,
            NormApplyGelu>();
}

}  // namespace ingot::kernels
