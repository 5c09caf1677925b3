#include "kernels/backend.h"
#include "kernels/segmentation/clicks.h"
#include "kernels/segmentation/geodesic_workers.h"
#include "kernels/segmentation/masks.h"
#include "kernels/segmentation/preprocessing.h"
#include "kernels/segmentation/resized_labels.h"
#include "kernels/segmentation/sliding_windows.h"

namespace ingot::kernels {

void register_segmentation(KernelTable<Backend>& table) {
  table.add<SimulateClicks, RefinementInput>();
  table.add<Geodesic>();
  table.add<ArgMax, GatherMask, ScoreMask>();
  table.add<SummariseSlices, RescaleSlices, ResizeAxis>();
  table.add<ResizedLabels>();
  table.add<CropWindow, BlendWindow, LabelRing>();
}

}  // namespace ingot::kernels
