#include "kernels/backend.h"
#include "kernels/detection/cell_windows_workers.h"
#include "kernels/detection/decoding_workers.h"
#include "kernels/detection/focal_loss_workers.h"
#include "kernels/detection/frames_workers.h"
#include "kernels/detection/object_loss_workers.h"
#include "kernels/detection/peaks_workers.h"
#include "kernels/detection/regions_workers.h"
#include "kernels/detection/roi_align_workers.h"
#include "kernels/detection/slots_workers.h"
#include "kernels/detection/targets_workers.h"

namespace ingot::kernels {

void register_detection(KernelTable<Backend>& table) {
  table.add<CellWindows>();
  table.add<DecodeObjects>();
  table.add<FocalLoss>();
  table.add<WarpFrames>();
  table.add<ObjectLoss, ObjectLossGrad, WeighTerms>();
  table.add<TopKPeaks>();
  table.add<RegionCorners, RegionContext>();
  table.add<RoiAlign, RoiAlignGrad>();
  table.add<ClearEmptySlots, SlotMoments>();
  table.add<PlaceObjects, HeatmapTargets, DepthTargets>();
}

}  // namespace ingot::kernels
