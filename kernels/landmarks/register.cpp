#include "kernels/backend.h"
#include "kernels/landmarks/adaptive_wing.h"
#include "kernels/landmarks/face_crops.h"
#include "kernels/landmarks/heat_maps_workers.h"
#include "kernels/landmarks/landmark_loss_workers.h"
#include "kernels/landmarks/landmark_maps.h"

namespace ingot::kernels {

void register_landmarks(KernelTable<Backend>& table) {
  table.add<MarkForeground, AdaptiveWing, AdaptiveWingGrad>();
  table.add<SampleFaces, WarpFaces, ColourFaces, PlaceLandmarks>();
  table.add<CoordChannels, MapMoments, MapMomentsGrad>();
  table.add<LandmarkLoss>();
  table.add<PointMaps, EdgeMaps>();
}

}  // namespace ingot::kernels
