#include "kernels/backend.h"
#include "kernels/detection/cell_windows.h"
#include "kernels/detection/decoding.h"
#include "kernels/detection/focal_loss.h"
#include "kernels/detection/frames.h"
#include "kernels/detection/object_loss.h"
#include "kernels/detection/peaks.h"
#include "kernels/detection/regions.h"
#include "kernels/detection/roi_align.h"
#include "kernels/detection/slots.h"
#include "kernels/detection/targets.h"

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
